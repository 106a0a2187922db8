#pragma once

// Tokens in, tokens out: the way from any thread to the model.

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/histogram.h"
#include "engine/base/usage.h"
#include "engine/schedule/request.h"
#include "engine/schedule/runner.h"
#include "engine/speculate/options.h"

namespace vkserve {

/// What has happened to a request since its caller last looked.
struct Events {
    /// With Request::scores_prompt: an entry for each token of the prompt but the first. They come all at once, with
    /// the first token or the finish.
    std::vector<Logprobs> prompt_logprobs;
    std::vector<float> embedding;  // with the finish: [width], or [prompt tokens][width] for Pooling::kNone
    std::vector<GeneratedToken> tokens;
    std::optional<Finish> finish;  // if set, no token follows these, and later looks repeat it
    std::string error;             // the cause, with kError, kConstraintFailed and kEngineStopped
    Usage usage;                   // the totals so far
};

/// The caller's end of a request, for one thread at a time. Dropping it cancels the request. It may outlive the engine.
class Generation {
public:
    class Channel;

    explicit Generation(std::shared_ptr<Channel> channel);
    Generation(Generation&& other) noexcept = default;
    Generation& operator=(Generation&& other) noexcept;
    ~Generation();

    /// Returns as soon as there is a token or a finish, and with neither after `timeout`.
    Events wait(std::chrono::milliseconds timeout);

    /// Does not block. Finish::kCancelled follows, unless the request ends in another way first.
    void cancel();

private:
    std::shared_ptr<Channel> channel_;
};

/// Owns a runner and the one thread that drives it. Every method may be called from any thread.
class Engine {
public:
    struct Options {
        uint32_t max_queued = 1024;        // requests that may wait, beyond the Limits::sequences that can run
        std::function<void()> on_failure;  // called on the engine thread, once failure() has its message
    };

    struct Counters {
        uint32_t running = 0;
        uint32_t queued = 0;
        uint64_t prompt_tokens = 0;  // this and the rest are totals since the start
        uint64_t cached_tokens = 0;  // those of prompt_tokens that came from the prefix cache
        uint64_t generated_tokens = 0;
        uint64_t drafted_tokens = 0;  // see Usage
        uint64_t accepted_tokens = 0;
        uint64_t preemptions = 0;
        uint64_t steps = 0;
        uint64_t stepped_sequences = 0;  // the sum of the steps' sizes, in sequences
        uint32_t held_pages = 0;         // of the KV cache, now; cached ones that nobody holds do not count
        uint32_t cached_pages = 0;       // those
        uint32_t free_pages = 0;
        uint32_t longest_sequence = 0;  // in tokens, so far
        double prompt_seconds = 0;      // the sums of the finished requests' Usage
        double generation_seconds = 0;
        Histogram queue_time;
        Histogram first_token_time;  // from submit()
        Histogram token_gap;
    };

    /// A request that has left the queue.
    struct Running {
        uint64_t id = 0;  // counts the requests since the start
        Usage usage;
    };

    /// `speculation` is what the runner was planned for.
    Engine(std::unique_ptr<Runner> runner, Options options, const speculate::Options& speculation = {});
    Engine(const Engine&) = delete;
    Engine& operator=(const Engine&) = delete;
    ~Engine();

    /// The runner's limits, with `context` lowered to what the whole cache can hold.
    [[nodiscard]] Runner::Limits limits() const;

    /// Whether drafts can come from anywhere.
    [[nodiscard]] bool speculates() const;

    /// Queues a request, or returns nothing if the queue is full. Throws Error if the request breaks a rule that
    /// Request states, or asks an encoder for anything but an embedding. After a failure or a stop, the generation ends
    /// at once, with kError or kEngineStopped.
    [[nodiscard]] std::optional<Generation> submit(Request request);

    /// A value for Request::cache_scope that no request has had.
    [[nodiscard]] uint64_t new_cache_scope();

    [[nodiscard]] Counters counters() const;

    /// Oldest first, and at most Limits::sequences.
    [[nodiscard]] std::vector<Running> running() const;

    /// The message of the runner's exception, once it has thrown one. The engine does not recover.
    [[nodiscard]] std::optional<std::string> failure() const;

    /// Ends what is unfinished with Finish::kEngineStopped and joins the thread. The destructor does the same.
    void stop();

private:
    class Loop;

    std::unique_ptr<Loop> loop_;
};

}  // namespace vkserve
