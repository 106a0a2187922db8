#include "engine/mask_workers.h"

#include <algorithm>
#include <exception>
#include <iterator>
#include <system_error>
#include <utility>

namespace vkserve {
namespace {

void find_mask(MaskJob& job) {
    try {
        for (const Token token : job.tokens) job.constraint->accept(token);
        job.masks = {job.constraint->allowed()};
        if (!job.draft.empty()) std::ranges::move(job.constraint->look_ahead(job.draft), std::back_inserter(job.masks));
    } catch (const std::exception& error) {
        job.error = error.what();
    }
}

}  // namespace

std::span<const TokenMask> MaskJob::masks_for(std::span<const Token> planned) const {
    const size_t agreed = std::ranges::mismatch(draft, planned).in1 - draft.begin();
    return std::span(masks).first(std::min(masks.size(), agreed + 1));
}

MaskWorkers::~MaskWorkers() {
    {
        const std::lock_guard lock(mutex_);
        stopping_ = true;
    }
    wanted_.notify_all();
    for (std::thread& thread : threads_) thread.join();
}

std::shared_ptr<const MaskJob> MaskWorkers::start(std::shared_ptr<Constraint> constraint, std::vector<Token> tokens,
                                                  std::vector<Token> draft) {
    auto job = std::make_shared<MaskJob>();
    job->constraint = std::move(constraint);
    job->tokens = std::move(tokens);
    job->draft = std::move(draft);
    std::unique_lock lock(mutex_);
    if (busy_ + jobs_.size() >= threads_.size() && threads_.size() < kMaxThreads) {
        try {
            threads_.emplace_back([this] { work(); });
        } catch (const std::system_error& error) {
            if (threads_.empty()) {
                job->error = std::string("cannot start a thread for the grammar: ") + error.what();
                job->done = true;
                return job;
            }
        }
    }
    jobs_.push_back(job);
    lock.unlock();
    wanted_.notify_one();
    return job;
}

void MaskWorkers::work() {
    std::unique_lock lock(mutex_);
    while (true) {
        wanted_.wait(lock, [this] { return stopping_ || !jobs_.empty(); });
        if (stopping_) return;
        std::shared_ptr<MaskJob> job = std::move(jobs_.front());
        jobs_.pop_front();
        ++busy_;
        lock.unlock();
        find_mask(*job);
        job->done = true;
        job.reset();
        on_done_();
        lock.lock();
        --busy_;
    }
}

}  // namespace vkserve
