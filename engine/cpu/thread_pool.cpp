#include "engine/cpu/thread_pool.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/integers.h"

namespace vkserve::cpu {
namespace {

// A waiting thread spins at first, and then offers its core to others. It stays awake through a GPU's layers and the
// sampling between two steps, since the wake-up would delay the next one.
constexpr std::chrono::microseconds kSpinTime{30};
constexpr std::chrono::microseconds kWakefulTime{5000};

/// Returns the new value.
uint32_t await_change(const std::atomic<uint32_t>& value, uint32_t old) {
    const auto start = std::chrono::steady_clock::now();
    while (value == old && std::chrono::steady_clock::now() < start + kSpinTime) hwy::Pause();
    while (value == old && std::chrono::steady_clock::now() < start + kWakefulTime) std::this_thread::yield();
    value.wait(old);
    return value;
}

}  // namespace

ThreadPool::ThreadPool(uint32_t threads) : ranges_(std::max(threads, 1U)) {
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
    if (count <= 1) {
        if (count == 1) task(0, 0);
        return;
    }
    task_ = &task;
    unfinished_ = count;
    uint32_t first = 0;
    for (uint32_t thread = 0; thread < threads(); ++thread) {
        Range& range = ranges_[thread];
        range.end = static_cast<uint32_t>(ceil_div(uint64_t{count} * (thread + 1), threads()));
        range.unclaimed.store(static_cast<int32_t>(range.end - first), std::memory_order_release);
        first = range.end;
    }
    ++round_;
    round_.notify_all();
    take_tasks(0);
    for (uint32_t left = unfinished_; left > 0;) left = await_change(unfinished_, left);
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::serve(uint32_t thread) {
    for (uint32_t round = 0; !stopping_; round = await_change(round_, round)) take_tasks(thread);
}

void ThreadPool::take_tasks(uint32_t thread) {
    uint32_t done = 0;
    for (size_t i = 0; i < ranges_.size(); ++i) {
        Range& range = ranges_[(thread + i) % ranges_.size()];
        if (range.unclaimed.load(std::memory_order_relaxed) <= 0) continue;
        for (int32_t left = range.unclaimed--; left > 0; left = range.unclaimed--, ++done) {
            try {
                (*task_)(range.end - left, thread);
            } catch (...) {
                const std::scoped_lock lock(failure_mutex_);
                failure_ = std::current_exception();
            }
        }
    }
    if (done > 0 && unfinished_.fetch_sub(done) == done) unfinished_.notify_one();
}

}  // namespace vkserve::cpu
