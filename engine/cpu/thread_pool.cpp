#include "engine/cpu/thread_pool.h"

#include <hwy/cache_control.h>

#include <chrono>
#include <system_error>
#include <utility>

#include "engine/base/error.h"

namespace vkserve::cpu {
namespace {

constexpr std::chrono::microseconds kSpinTime{100};  // several times what a sleep and a wake-up cost

/// Returns the new value.
uint32_t await_change(const std::atomic<uint32_t>& value, uint32_t old) {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (value == old && std::chrono::steady_clock::now() < deadline) hwy::Pause();
    value.wait(old);
    return value;
}

}  // namespace

ThreadPool::ThreadPool(uint32_t threads) {
    try {
        for (uint32_t thread = 1; thread < threads; ++thread) workers_.emplace_back(&ThreadPool::serve, this, thread);
    } catch (const std::system_error& error) {
        stop();
        fail("cannot start {} threads: {}", threads, error.what());
    }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
    stopping_ = true;
    ++round_;
    round_.notify_all();
    for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(uint32_t count, const Task& task) {
    task_ = &task;
    count_ = count;
    unfinished_ = count;
    unclaimed_ = static_cast<int32_t>(count);
    if (count > 1) {
        ++round_;
        round_.notify_all();
    }
    take_tasks(0);
    for (uint32_t left = unfinished_; left > 0;) left = await_change(unfinished_, left);
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::serve(uint32_t thread) {
    for (uint32_t round = 0; !stopping_; round = await_change(round_, round)) take_tasks(thread);
}

void ThreadPool::take_tasks(uint32_t thread) {
    uint32_t done = 0;
    for (int32_t left = unclaimed_--; left > 0; left = unclaimed_--, ++done) {
        try {
            (*task_)(count_ - left, thread);
        } catch (...) {
            const std::scoped_lock lock(failure_mutex_);
            failure_ = std::current_exception();
        }
    }
    if (done > 0 && unfinished_.fetch_sub(done) == done) unfinished_.notify_one();
}

}  // namespace vkserve::cpu
