#include "engine/engine.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <map>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <utility>

#include "engine/base/error.h"
#include "engine/channel.h"
#include "engine/request_masks.h"
#include "engine/schedule/scheduler.h"
#include "engine/speculate/speculator.h"

namespace vkserve {
namespace {

using Clock = std::chrono::steady_clock;
using schedule::MaskedChunk;
using schedule::RequestId;
using schedule::Update;

constexpr const char* kStoppedMessage = "the engine has been stopped";
constexpr const char* kNonFiniteMessage = "the model's logits are not finite";
constexpr const char* kPreemptionMessage =
    "the KV cache is full, so a request was paused and will be computed again; a larger -c avoids that";

// A step that other requests share waits for its masks for this share of a step's time, or for this long if that is
// more. A GPU spends the time on the step's forward pass.
constexpr int kPatienceDivisor = 4;
constexpr std::chrono::microseconds kLeastPatience{500};

// The image encoder takes turns with the language model. Its turn is as long as the other's was, and at least this.
constexpr std::chrono::milliseconds kSharedEncoderTurn{15};
constexpr std::chrono::milliseconds kLoneEncoderTurn{100};  // with nothing running: only arrivals wait for its end

/// The longest that a cancellation goes unseen while the engine can only wait for masks.
constexpr std::chrono::milliseconds kLongestDoze{10};

double seconds_now() { return std::chrono::duration<double>(Clock::now().time_since_epoch()).count(); }

}  // namespace

/// The engine thread, and what it shares with the others.
class Engine::Loop {
public:
    Loop(std::unique_ptr<Runner> runner, Options options, const speculate::Options& speculation)
        : runner_(std::move(runner)),
          encoder_(runner_->image_encoder()),
          scheduler_(runner_->limits()),
          speculator_(speculate::Speculator::make(speculation, *runner_, scheduler_, seconds_now)),
          capacity_(uint64_t{options.max_queued} + limits().sequences),
          on_failure_(std::move(options.on_failure)),
          masks_(scheduler_, [this] { note_mask(); }),
          thread_([this] { run(); }) {}

    [[nodiscard]] const Runner::Limits& limits() const { return scheduler_.limits(); }

    [[nodiscard]] bool speculates() const { return speculator_ != nullptr; }

    std::optional<Generation> submit(Request request) {
        if (limits().encodes && !request.pooling) {
            fail("this model is an encoder: it gives embeddings, and cannot generate text");
        }
        check_request(request, limits().context);
        if (!request.images.empty() && encoder_ == nullptr) fail("this model takes no images");
        for (const PromptImage& image : request.images) encoder_->check(*image.tile);
        auto channel = std::make_shared<Generation::Channel>(request);
        const std::lock_guard lock(mutex_);
        if (failure_ || stopping_) {
            turn_away(*channel);
        } else if (unfinished_ < capacity_) {
            arrivals_.push_back({std::move(request), channel});
            ++unfinished_;
            work_arrived_.notify_one();
        } else {
            return std::nullopt;
        }
        return Generation(std::move(channel));
    }

    uint64_t new_cache_scope() { return ++last_scope_; }

    [[nodiscard]] std::vector<Running> running() const {
        const std::lock_guard lock(mutex_);
        std::vector<Running> oldest;  // the rest have been preempted
        for (auto next = started_.begin(); next != started_.end() && oldest.size() < counters_.running; ++next) {
            oldest.push_back({next->first, next->second->usage()});
        }
        return oldest;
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

    /// Why there may be updates.
    struct Occasion {
        size_t planned = 0;    // the size of the step that is about to be submitted, in sequences
        bool applied = false;  // a step has been
    };

    struct Encoding {
        Clock::time_point began;   // of the batch
        Clock::time_point paused;  // at the end of its latest turn
    };

    /// Under the lock, after a failure or a stop.
    void turn_away(Generation::Channel& channel) const {
        const Finish finish = failure_ ? Finish::kError : Finish::kEngineStopped;
        channel.post({.finish = finish}, Clock::now(), failure_.value_or(kStoppedMessage));
    }

    void run() {
        try {
            while (take_arrivals()) advance();
            turn_all_away();
            // The runner is destroyed next, and no device may still be using its memory then.
            std::vector<TokenMask> masks;
            for (const MaskedChunk& chunk : scheduler_.awaited_masks()) masks.resize(masks.size() + chunk.draws());
            if (!masks.empty()) runner_->draw(masks);
            for (uint32_t step = scheduler_.steps_in_flight(); step > 0; --step) runner_->collect();
        } catch (const std::exception& error) {
            {
                const std::lock_guard lock(mutex_);
                failure_ = error.what();
            }
            turn_all_away();
            if (on_failure_) on_failure_();
        }
    }

    /// Sleeps while there is nothing to do. Returns false when it is time to stop.
    bool take_arrivals() {
        const bool idle = active_.empty() && scheduler_.steps_in_flight() == 0;
        std::unique_lock lock(mutex_);
        if (idle) encoding_.reset();
        if (idle) work_arrived_.wait(lock, [this] { return stopping_ || !arrivals_.empty(); });
        if (stopping_) return false;
        for (Arrival& arrival : arrivals_) {
            active_.emplace(++last_id_, arrival.channel);
            masks_.add(last_id_, arrival.request.constraint);
            scheduler_.add(last_id_, std::move(arrival.request));
        }
        arrivals_.clear();
        masks_seen_ = masks_found_;
        return true;
    }

    /// Submits a step if one can be planned, and otherwise moves those in flight on.
    void advance() {
        for (const auto& [id, channel] : active_) {
            if (channel->cancelled()) scheduler_.cancel(id);
        }
        masks_.heed();
        const bool had_preempted = scheduler_.preemptions() > 0;
        const bool plans = !speculator_ || speculator_->prepare_step();
        const std::span<const Chunk> step = plans ? scheduler_.plan() : std::span<const Chunk>();
        if (!had_preempted && scheduler_.preemptions() > 0) spdlog::warn(kPreemptionMessage);
        deliver_updates({.planned = step.size()});  // first, as a runner may do all its work in submit()
        if (!step.empty()) {
            if (speculator_) speculator_->note_submitted(step);
            const Clock::time_point start = Clock::now();
            runner_->submit(step);
            step_time_ = Clock::now() - start;
        } else if (scheduler_.steps_in_flight() == 1 && !scheduler_.awaited_masks().empty()) {
            draw_with_masks();
        } else if (scheduler_.steps_in_flight() > 0) {
            const Clock::time_point start = Clock::now();
            scheduler_.apply(runner_->collect());
            step_time_ += Clock::now() - start;
            deliver_updates({.applied = true});
            encode_images();
        } else if (encode_images()) {
            return;
        } else if (masks_.any_postponed()) {
            doze([this] { return masks_found_ != masks_seen_; });
        } else if (!active_.empty()) {
            scheduler_.audit();  // names the cause, if that is a leak
            fail("internal error: none of {} requests can run", active_.size());
        }
    }

    /// Gives the encoder a turn. Returns false if no request waits for it.
    bool encode_images() {
        const std::vector<SharedTile> wanted =
            encoder_ != nullptr ? scheduler_.wanted_tiles() : std::vector<SharedTile>();
        if (wanted.empty()) {
            encoding_.reset();
            return false;
        }
        const Clock::time_point now = Clock::now();
        if (!encoding_) encoding_ = {now, now};
        const Clock::duration least = scheduler_.running() > 0 ? kSharedEncoderTurn : kLoneEncoderTurn;
        const std::vector<SharedEmbedding> done = encoder_->step(wanted, std::max(least, now - encoding_->paused));
        encoding_->paused = Clock::now();
        for (const SharedEmbedding& embedding : done) {
            for (const RequestId id : scheduler_.supply(embedding)) {
                active_.at(id)->note_encoding(embedding->tokens, encoding_->began);
            }
        }
        if (!done.empty()) encoding_->began = encoding_->paused;
        if (speculator_) speculator_->note_interruption();
        return true;
    }

    /// Lets the one step in flight draw. A mask that is late costs its own sequence a step, and the others nothing
    /// more.
    void draw_with_masks() {
        const auto are_settled = [this] { return masks_.are_ready(); };
        if (active_.size() == 1) {
            // Alone, a request always waits, so that its arithmetic does not depend on timing.
            if (!doze(are_settled)) return;
        } else {
            const auto patience = std::max<Clock::duration>(step_time_ / kPatienceDivisor, kLeastPatience);
            std::unique_lock lock(mutex_);
            work_arrived_.wait_for(lock, patience, are_settled);
        }
        runner_->draw(masks_.take());
    }

    /// Waits a little for `condition`, which is tested under the lock, unless other work arrives.
    bool doze(const std::function<bool()>& condition) {
        std::unique_lock lock(mutex_);
        work_arrived_.wait_for(lock, kLongestDoze, [&] { return stopping_ || !arrivals_.empty() || condition(); });
        return condition();
    }

    void note_mask() {
        {
            const std::lock_guard lock(mutex_);
            ++masks_found_;
        }
        work_arrived_.notify_one();
    }

    void deliver_updates(Occasion occasion) {
        std::vector<Update> updates = scheduler_.take_updates();
        const Clock::time_point now = Clock::now();
        if (speculator_) speculator_->note_updates(updates, occasion.applied);
        std::vector<std::string> errors;
        for (const Update& update : updates) {
            errors.push_back(masks_.note(update));
            if (update.finish == Finish::kError) errors.back() = kNonFiniteMessage;
        }
        // One job finds a mask and those of the draft after it, so it waits for a step that may have drafts.
        if (!speculator_ || !occasion.applied || scheduler_.steps_in_flight() > 0) masks_.seek();
        count(updates, occasion.planned,
              now);  // first, so that a caller who sees its request finish also sees the room it left
        for (size_t i = 0; i < updates.size(); ++i) {
            const auto entry = active_.find(updates[i].id);
            const bool finishes = updates[i].finish.has_value();
            entry->second->post(std::move(updates[i]), now, std::move(errors[i]));
            if (finishes) active_.erase(entry);
        }
    }

    void count(const std::vector<Update>& updates, size_t planned, Clock::time_point now) {
        const std::lock_guard lock(mutex_);
        counters_.running = scheduler_.running();
        counters_.preemptions = scheduler_.preemptions();
        counters_.held_pages = scheduler_.held_pages();
        counters_.cached_pages = scheduler_.cached_pages();
        counters_.free_pages = scheduler_.free_pages();
        counters_.steps += planned > 0 ? 1 : 0;
        counters_.stepped_sequences += planned;
        for (const Update& update : updates) {
            const std::shared_ptr<Generation::Channel>& channel = active_.at(update.id);
            channel->count(update, now, counters_);
            if (update.started_at) started_.emplace(update.id, channel);
            if (!update.finish) continue;
            started_.erase(update.id);
            --unfinished_;
        }
    }

    void turn_all_away() {
        const std::lock_guard lock(mutex_);
        for (const Arrival& arrival : arrivals_) turn_away(*arrival.channel);
        for (const auto& [id, channel] : active_) turn_away(*channel);
        arrivals_.clear();
        active_.clear();
        started_.clear();
        unfinished_ = 0;
        counters_.running = 0;
    }

    // The engine thread's alone, apart from what never changes.
    std::unique_ptr<Runner> runner_;
    ImageEncoder* const encoder_;  // the runner's, or null
    std::optional<Encoding> encoding_;
    schedule::Scheduler scheduler_;
    const std::unique_ptr<speculate::Speculator> speculator_;                     // or null
    std::unordered_map<RequestId, std::shared_ptr<Generation::Channel>> active_;  // the unfinished requests
    /// Of the latest submit() and of collecting since. Where draws wait for masks, that is as long as a forward pass:
    /// the step's own on the CPU, and otherwise the one before it.
    Clock::duration step_time_{};
    uint64_t masks_seen_ = 0;  // masks_found_, when this round began
    RequestId last_id_ = 0;
    const uint64_t capacity_;  // in unfinished requests
    const std::function<void()> on_failure_;

    mutable std::mutex mutex_;  // guards the rest of this group, and is never held while the runner works
    std::condition_variable work_arrived_;
    std::vector<Arrival> arrivals_;
    std::map<RequestId, std::shared_ptr<Generation::Channel>> started_;  // and not finished
    uint32_t unfinished_ = 0;
    uint64_t masks_found_ = 0;
    Counters counters_{.free_pages = scheduler_.free_pages()};
    std::optional<std::string> failure_;
    bool stopping_ = false;

    std::atomic<uint64_t> last_scope_ = 0;
    RequestMasks masks_;  // the engine thread's too, but its workers use the lock
    std::once_flag joined_;
    std::thread thread_;  // last, as it uses all the above from its start
};

Engine::Engine(std::unique_ptr<Runner> runner, Options options, const speculate::Options& speculation)
    : loop_(std::make_unique<Loop>(std::move(runner), std::move(options), speculation)) {}

Engine::~Engine() { stop(); }

Runner::Limits Engine::limits() const { return loop_->limits(); }

bool Engine::speculates() const { return loop_->speculates(); }

std::optional<Generation> Engine::submit(Request request) { return loop_->submit(std::move(request)); }

uint64_t Engine::new_cache_scope() { return loop_->new_cache_scope(); }

std::vector<Engine::Running> Engine::running() const { return loop_->running(); }

Engine::Counters Engine::counters() const { return loop_->counters(); }

std::optional<std::string> Engine::failure() const { return loop_->failure(); }

void Engine::stop() { loop_->stop(); }

}  // namespace vkserve
