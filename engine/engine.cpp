#include "engine/engine.h"

#include <spdlog/spdlog.h>

#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <utility>

#include "engine/base/error.h"
#include "engine/schedule/scheduler.h"

namespace vkserve {
namespace {

using Clock = std::chrono::steady_clock;
using schedule::RequestId;
using schedule::Update;

constexpr const char* kStoppedMessage = "the engine has been stopped";
constexpr const char* kNonFiniteMessage = "the model's logits are not finite";
constexpr const char* kPreemptionMessage =
    "the KV cache is full, so a request was paused and will be computed again; a larger -c avoids that";

double seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace

/// Carries one request's events from the engine thread to its caller. They pile up, so the engine never waits.
class Generation::Channel {
public:
    explicit Channel(uint32_t prompt_tokens) : prompt_tokens_(prompt_tokens) {
        events_.usage.prompt_tokens = prompt_tokens;
    }

    [[nodiscard]] uint32_t prompt_tokens() const { return prompt_tokens_; }
    [[nodiscard]] bool cancelled() const { return cancelled_; }

    /// The engine thread needs no waking for this: it is awake while any request is unfinished.
    void cancel() { cancelled_ = true; }

    void post(const Update& update, Clock::time_point now) {
        {
            const std::lock_guard lock(mutex_);
            if (update.started_at) {
                events_.usage.cached_tokens = *update.started_at;
                phase_start_ = now;
            }
            if (update.drawn) count_token(now);
            if (update.drawn && update.finish != Finish::kStopToken) events_.tokens.push_back(*update.drawn);
            if (update.finish == Finish::kError) events_.error = kNonFiniteMessage;
            events_.finish = update.finish;
        }
        changed_.notify_one();
    }

    void post_error(const std::string& message) {
        {
            const std::lock_guard lock(mutex_);
            events_.finish = Finish::kError;
            events_.error = message;
        }
        changed_.notify_one();
    }

    Events take(std::chrono::milliseconds timeout) {
        std::unique_lock lock(mutex_);
        changed_.wait_for(lock, timeout, [this] { return !events_.tokens.empty() || events_.finish; });
        return std::exchange(events_, {.finish = events_.finish, .error = events_.error, .usage = events_.usage});
    }

private:
    void count_token(Clock::time_point now) {
        if (++events_.usage.generated_tokens == 1) {
            events_.usage.prompt_seconds = seconds(now - phase_start_);
            phase_start_ = now;
        }
        events_.usage.generation_seconds = seconds(now - phase_start_);
    }

    const uint32_t prompt_tokens_;
    std::atomic<bool> cancelled_ = false;
    std::mutex mutex_;
    std::condition_variable changed_;
    Events events_;
    Clock::time_point phase_start_;  // of the prompt, then of generation
};

Generation::Generation(std::shared_ptr<Channel> channel) : channel_(std::move(channel)) {}

Generation& Generation::operator=(Generation&& other) noexcept {
    if (this != &other) {
        cancel();
        channel_ = std::move(other.channel_);
    }
    return *this;
}

Generation::~Generation() { cancel(); }

Events Generation::wait(std::chrono::milliseconds timeout) { return channel_->take(timeout); }

void Generation::cancel() {
    if (channel_) channel_->cancel();
}

/// The engine thread, and what it shares with the others.
class Engine::Loop {
public:
    Loop(std::unique_ptr<Runner> runner, Options options)
        : runner_(std::move(runner)),
          scheduler_(runner_->limits()),
          capacity_(uint64_t{options.max_queued} + limits().sequences),
          on_failure_(std::move(options.on_failure)),
          thread_([this] { run(); }) {}

    [[nodiscard]] const Runner::Limits& limits() const { return scheduler_.limits(); }

    std::optional<Generation> submit(Request request) {
        check_request(request, limits().context);
        auto channel = std::make_shared<Generation::Channel>(static_cast<uint32_t>(request.prompt.size()));
        const std::lock_guard lock(mutex_);
        if (failure_ || stopping_) {
            channel->post_error(failure_.value_or(kStoppedMessage));
        } else if (unfinished_ < capacity_) {
            arrivals_.push_back({std::move(request), channel});
            ++unfinished_;
            work_arrived_.notify_one();
        } else {
            return std::nullopt;
        }
        return Generation(std::move(channel));
    }

    [[nodiscard]] Counters counters() const {
        const std::lock_guard lock(mutex_);
        Counters counters = counters_;
        counters.queued = unfinished_ - counters.running;
        return counters;
    }

    [[nodiscard]] std::optional<std::string> failure() const {
        const std::lock_guard lock(mutex_);
        return failure_;
    }

    void stop() {
        {
            const std::lock_guard lock(mutex_);
            stopping_ = true;
        }
        work_arrived_.notify_one();
        std::call_once(joined_, [this] { thread_.join(); });
    }

private:
    struct Arrival {
        Request request;
        std::shared_ptr<Generation::Channel> channel;
    };

    void run() {
        try {
            while (take_arrivals()) advance();
            fail_all(kStoppedMessage);
            // The runner is destroyed next, and no device may still be using its memory then.
            for (uint32_t step = scheduler_.steps_in_flight(); step > 0; --step) runner_->collect();
        } catch (const std::exception& error) {
            {
                const std::lock_guard lock(mutex_);
                failure_ = error.what();
            }
            fail_all(error.what());
            if (on_failure_) on_failure_();
        }
    }

    /// Sleeps while there is nothing to do. Returns false when it is time to stop.
    bool take_arrivals() {
        const bool idle = channels_.empty() && scheduler_.steps_in_flight() == 0;
        std::unique_lock lock(mutex_);
        if (idle) work_arrived_.wait(lock, [this] { return stopping_ || !arrivals_.empty(); });
        if (stopping_) return false;
        for (Arrival& arrival : arrivals_) {
            channels_.emplace(++last_id_, arrival.channel);
            scheduler_.add(last_id_, std::move(arrival.request));
        }
        arrivals_.clear();
        return true;
    }

    /// Submits a step if one can be planned, and otherwise collects one.
    void advance() {
        for (const auto& [id, channel] : channels_) {
            if (channel->cancelled()) scheduler_.cancel(id);
        }
        const bool had_preempted = scheduler_.preemptions() > 0;
        const std::span<const Chunk> step = scheduler_.plan();
        if (!had_preempted && scheduler_.preemptions() > 0) spdlog::warn(kPreemptionMessage);
        deliver_updates();  // first, as a runner may do all its work in submit()
        if (!step.empty()) {
            runner_->submit(step);
        } else if (scheduler_.steps_in_flight() > 0) {
            scheduler_.apply(runner_->collect());
            deliver_updates();
        } else if (!channels_.empty()) {
            scheduler_.audit();  // names the cause, if that is a leak
            fail("internal error: none of {} requests can run", channels_.size());
        }
    }

    void deliver_updates() {
        const std::vector<Update> updates = scheduler_.take_updates();
        count(updates);  // first, so that a caller who sees its request finish also sees the room it left
        const Clock::time_point now = Clock::now();
        for (const Update& update : updates) {
            channels_.at(update.id)->post(update, now);
            if (update.finish) channels_.erase(update.id);
        }
    }

    void count(const std::vector<Update>& updates) {
        const std::lock_guard lock(mutex_);
        counters_.running = scheduler_.running();
        counters_.preemptions = scheduler_.preemptions();
        for (const Update& update : updates) {
            if (update.started_at) {
                counters_.prompt_tokens += channels_.at(update.id)->prompt_tokens();
                counters_.cached_tokens += *update.started_at;
            }
            if (update.drawn) ++counters_.generated_tokens;
            if (update.finish) --unfinished_;
        }
    }

    void fail_all(const std::string& message) {
        const std::lock_guard lock(mutex_);
        for (const Arrival& arrival : arrivals_) arrival.channel->post_error(message);
        for (const auto& [id, channel] : channels_) channel->post_error(message);
        arrivals_.clear();
        channels_.clear();
        unfinished_ = 0;
        counters_.running = 0;
    }

    // The engine thread's alone, apart from what never changes.
    std::unique_ptr<Runner> runner_;
    schedule::Scheduler scheduler_;
    std::unordered_map<RequestId, std::shared_ptr<Generation::Channel>> channels_;  // of the unfinished requests
    RequestId last_id_ = 0;
    const uint64_t capacity_;  // in unfinished requests
    const std::function<void()> on_failure_;

    mutable std::mutex mutex_;  // guards the rest of this group, and is never held while the runner works
    std::condition_variable work_arrived_;
    std::vector<Arrival> arrivals_;
    uint32_t unfinished_ = 0;
    Counters counters_;
    std::optional<std::string> failure_;
    bool stopping_ = false;

    std::once_flag joined_;
    std::thread thread_;  // last, as it uses all the above from its start
};

Engine::Engine(std::unique_ptr<Runner> runner, Options options)
    : loop_(std::make_unique<Loop>(std::move(runner), std::move(options))) {}

Engine::~Engine() { stop(); }

Runner::Limits Engine::limits() const { return loop_->limits(); }

std::optional<Generation> Engine::submit(Request request) { return loop_->submit(std::move(request)); }

Engine::Counters Engine::counters() const { return loop_->counters(); }

std::optional<std::string> Engine::failure() const { return loop_->failure(); }

void Engine::stop() { loop_->stop(); }

}  // namespace vkserve
