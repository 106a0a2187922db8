#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace vkserve::cpu {

/// Threads that share out numbered tasks. Between the ops of a step they spin, and after a moment they sleep.
///
/// Each thread starts on its own range of consecutive tasks, so that what it prefetches is what it reads next. Then it
/// helps with the others' ranges.
class ThreadPool {
public:
    using Task = std::function<void(uint32_t index, uint32_t thread)>;

    /// `threads` includes the caller of run(), which is thread 0.
    explicit ThreadPool(uint32_t threads);
    ~ThreadPool();

    [[nodiscard]] uint32_t threads() const { return static_cast<uint32_t>(workers_.size()) + 1; }

    /// Calls `task` for every index below `count`, and returns when all are done. If any threw, it throws one of
    /// their exceptions. It waits only for threads that took a task, so a descheduled one holds nothing up.
    void run(uint32_t count, const Task& task);

private:
    struct alignas(64) Range {
        std::atomic<int32_t> unclaimed = 0;  // goes below zero once all are taken
        uint32_t end = 0;
    };

    void serve(uint32_t thread);
    void take_tasks(uint32_t thread);
    void stop();

    // A thread reads this, and the end of a range, only while it holds an unfinished task, which keeps run() from
    // returning.
    const Task* task_ = nullptr;
    std::vector<Range> ranges_;  // for each thread

    alignas(64) std::atomic<uint32_t> unfinished_ = 0;
    alignas(64) std::atomic<uint32_t> round_ = 0;  // changes to wake the workers
    std::atomic<bool> stopping_ = false;
    std::mutex failure_mutex_;
    std::exception_ptr failure_;
    std::vector<std::thread> workers_;
};

}  // namespace vkserve::cpu
