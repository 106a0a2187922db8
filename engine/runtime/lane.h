#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

namespace vkserve::runtime {

/// A thread that runs jobs in the order in which they were posted.
class Lane {
public:
    using Done = std::shared_future<void>;

    Lane();
    /// Runs the jobs that are left.
    ~Lane();

    /// Once a job has thrown, the later ones are not run, and end with its exception.
    Done post(std::function<void()> job);

private:
    struct Entry {
        std::function<void()> job;
        std::promise<void> done;
    };

    void serve();

    std::mutex mutex_;
    std::condition_variable changed_;
    std::deque<Entry> queue_;
    bool stopping_ = false;
    std::thread thread_;  // last, as it uses the others
};

}  // namespace vkserve::runtime
