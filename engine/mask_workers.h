#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "engine/base/constraint.h"

namespace vkserve {

/// The search for one sequence's next masks.
struct MaskJob {
    std::shared_ptr<Constraint> constraint;
    std::vector<Token> tokens;  // to be accepted first
    std::vector<Token> draft;   // that may follow them

    std::atomic<bool> done = false;  // the two below may be read once this is set
    std::vector<TokenMask> masks;    // the next, and then those of Constraint::look_ahead()
    std::optional<std::string> error;

    /// Those that fit a chunk with this draft, which may have been planned after the job began.
    [[nodiscard]] std::span<const TokenMask> masks_for(std::span<const Token> planned) const;
};

/// Runs constraints away from the engine thread. A job that finds every thread busy gets a new one, so that a slow
/// grammar holds up no other.
class MaskWorkers {
public:
    static constexpr size_t kMaxThreads = 64;

    /// `on_done` is called on a worker's thread after each job.
    explicit MaskWorkers(std::function<void()> on_done) : on_done_(std::move(on_done)) {}
    MaskWorkers(const MaskWorkers&) = delete;
    MaskWorkers& operator=(const MaskWorkers&) = delete;
    /// Waits for the jobs that have begun.
    ~MaskWorkers();

    /// The constraint's previous job must be done.
    std::shared_ptr<const MaskJob> start(std::shared_ptr<Constraint> constraint, std::vector<Token> tokens,
                                         std::vector<Token> draft);

private:
    void work();

    std::function<void()> on_done_;
    std::vector<std::thread> threads_;

    std::mutex mutex_;  // guards the rest
    std::condition_variable wanted_;
    std::deque<std::shared_ptr<MaskJob>> jobs_;
    size_t busy_ = 0;  // threads
    bool stopping_ = false;
};

}  // namespace vkserve
