#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "engine/schedule/scheduler.h"

namespace vkserve {

/// Carries one request's events from the engine thread to its caller. They pile up, so the engine never waits.
class Generation::Channel {
public:
    using Clock = std::chrono::steady_clock;

    explicit Channel(const Request& request);

    [[nodiscard]] bool cancelled() const { return cancelled_; }
    /// The engine thread needs no waking for this: it is awake while any request is unfinished.
    void cancel() { cancelled_ = true; }

    [[nodiscard]] Usage usage() const;

    /// Some of its images have been encoded, in a batch that began then. That counts as time for its prompt.
    void note_encoding(uint32_t tokens, Clock::time_point began);

    /// `error` is the cause, if the update is one.
    void post(schedule::Update update, Clock::time_point now, std::string error = {});
    Events take(std::chrono::milliseconds timeout);

    /// Adds an update that is about to be posted to the totals.
    void count(const schedule::Update& update, Clock::time_point now, Engine::Counters& counters) const;

private:
    void add_to_usage(const schedule::Update& update, Clock::time_point now, Usage& usage) const;
    void pool(const std::vector<float>& state);

    const std::optional<Pooling> pooling_;
    const Clock::time_point submitted_ = Clock::now();
    std::atomic<bool> cancelled_ = false;

    // The engine thread's alone. These gather until the whole prompt has run.
    std::vector<Logprobs> prompt_logprobs_;
    std::vector<float> embedding_;
    std::optional<Clock::time_point> first_encoded_;

    mutable std::mutex mutex_;
    std::condition_variable changed_;
    Events events_;
};

}  // namespace vkserve
