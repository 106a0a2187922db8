#include "engine/runtime/lane.h"

#include <exception>
#include <utility>

namespace vkserve::runtime {

Lane::Lane() : thread_(&Lane::serve, this) {}

Lane::~Lane() {
    {
        const std::scoped_lock lock(mutex_);
        stopping_ = true;
    }
    changed_.notify_one();
    thread_.join();
}

Lane::Done Lane::post(std::function<void()> job) {
    std::unique_lock lock(mutex_);
    Done done = queue_.emplace_back(Entry{std::move(job)}).done.get_future();
    lock.unlock();
    changed_.notify_one();
    return done;
}

void Lane::serve() {
    std::exception_ptr failure;
    while (true) {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
        if (queue_.empty()) return;
        Entry entry = std::move(queue_.front());
        queue_.pop_front();
        lock.unlock();
        try {
            if (failure) std::rethrow_exception(failure);
            entry.job();
            entry.done.set_value();
        } catch (...) {
            failure = std::current_exception();
            entry.done.set_exception(failure);
        }
    }
}

}  // namespace vkserve::runtime
