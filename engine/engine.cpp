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
#include "engine/mask_workers.h"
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

// A step that other requests share waits for its masks for this share of a step's time, or for this long if that is
// more. A GPU spends the time on the step's forward pass.
constexpr int kPatienceDivisor = 4;
constexpr std::chrono::microseconds kLeastPatience{500};

// The image encoder takes turns with the language model. Its turn is as long as the other's was, and at least this.
constexpr std::chrono::milliseconds kSharedEncoderTurn{15};
constexpr std::chrono::milliseconds kLoneEncoderTurn{100};  // with nothing running: only arrivals wait for its end

/// The longest that a cancellation goes unseen while the engine can only wait for masks.
constexpr std::chrono::milliseconds kLongestDoze{10};

}  // namespace

/// The engine thread, and what it shares with the others.
class Engine::Loop {
public:
    Loop(std::unique_ptr<Runner> runner, Options options)
        : runner_(std::move(runner)),
          encoder_(runner_->image_encoder()),
          scheduler_(runner_->limits()),
          capacity_(uint64_t{options.max_queued} + limits().sequences),
          on_failure_(std::move(options.on_failure)),
          mask_workers_([this] { note_mask(); }),
          thread_([this] { run(); }) {}

    [[nodiscard]] const Runner::Limits& limits() const { return scheduler_.limits(); }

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

    struct Active {
        std::shared_ptr<Generation::Channel> channel;
        std::shared_ptr<Constraint> constraint;
        std::shared_ptr<const MaskJob> next_mask;  // with a constraint, once it has started
        bool postponed = false;                    // see Scheduler::postpone()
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
            if (const size_t masks = scheduler_.awaited_masks().size()) runner_->draw(std::vector<TokenMask>(masks));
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
            active_.emplace(++last_id_, Active{arrival.channel, arrival.request.constraint});
            scheduler_.add(last_id_, std::move(arrival.request));
        }
        arrivals_.clear();
        masks_seen_ = masks_found_;
        return true;
    }

    /// Submits a step if one can be planned, and otherwise moves those in flight on.
    void advance() {
        heed_callers_and_masks();
        const bool had_preempted = scheduler_.preemptions() > 0;
        const std::span<const Chunk> step = scheduler_.plan();
        if (!had_preempted && scheduler_.preemptions() > 0) spdlog::warn(kPreemptionMessage);
        deliver_updates(step.size());  // first, as a runner may do all its work in submit()
        if (!step.empty()) {
            const Clock::time_point start = Clock::now();
            runner_->submit(step);
            step_time_ = Clock::now() - start;
        } else if (scheduler_.steps_in_flight() == 1 && !scheduler_.awaited_masks().empty()) {
            draw_with_masks();
        } else if (scheduler_.steps_in_flight() > 0) {
            const Clock::time_point start = Clock::now();
            scheduler_.apply(runner_->collect());
            step_time_ += Clock::now() - start;
            deliver_updates();
            encode_images();
        } else if (encode_images()) {
            return;
        } else if (std::ranges::any_of(active_, [](const auto& entry) { return entry.second.postponed; })) {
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
                active_.at(id).channel->note_encoding(embedding->tokens, encoding_->began);
            }
        }
        if (!done.empty()) encoding_->began = encoding_->paused;
        return true;
    }

    void heed_callers_and_masks() {
        for (auto& [id, request] : active_) {
            const bool has_mask = request.next_mask && request.next_mask->done;
            if (request.channel->cancelled()) {
                scheduler_.cancel(id);
            } else if (has_mask && request.next_mask->error) {
                scheduler_.cancel(id, Finish::kConstraintFailed);
            } else if (has_mask && request.postponed) {
                request.postponed = !scheduler_.resume(id);
            }
        }
    }

    /// Lets the one step in flight draw. A mask that is late costs its own sequence a step, and the others nothing
    /// more.
    void draw_with_masks() {
        const std::vector<RequestId> ids = scheduler_.awaited_masks();
        const auto is_settled = [this](RequestId id) {
            const auto found = active_.find(id);
            return found == active_.end() || found->second.next_mask->done;
        };
        const auto are_settled = [&] { return std::ranges::all_of(ids, is_settled); };
        if (active_.size() == 1) {
            // Alone, a request always waits, so that its arithmetic does not depend on timing.
            if (!doze(are_settled)) return;
        } else {
            const auto patience = std::max<Clock::duration>(step_time_ / kPatienceDivisor, kLeastPatience);
            std::unique_lock lock(mutex_);
            work_arrived_.wait_for(lock, patience, are_settled);
        }

        std::vector<TokenMask> masks(ids.size());
        for (size_t i = 0; i < ids.size(); ++i) {
            const auto found = active_.find(ids[i]);
            if (found == active_.end()) continue;
            Active& request = found->second;
            request.postponed = !request.next_mask->done || request.next_mask->error;
            if (request.postponed) {
                scheduler_.postpone(ids[i]);
            } else {
                masks[i] = request.next_mask->mask;
            }
        }
        scheduler_.note_masks_given();
        runner_->draw(masks);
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

    /// `planned` is the size of the step that is about to be submitted, in sequences.
    void deliver_updates(size_t planned = 0) {
        std::vector<Update> updates = scheduler_.take_updates();
        const Clock::time_point now = Clock::now();
        for (const Update& update : updates) seek_mask(update);
        count(updates, planned, now);  // first, so that a caller who sees its request finish also sees the room it left
        for (Update& update : updates) {
            const auto entry = active_.find(update.id);
            const std::optional<Finish> finish = update.finish;
            std::string error = finish == Finish::kError ? kNonFiniteMessage : "";
            if (finish == Finish::kConstraintFailed) error = entry->second.next_mask->error.value_or("");
            entry->second.channel->post(std::move(update), now, std::move(error));
            if (finish) active_.erase(entry);
        }
    }

    void seek_mask(const Update& update) {
        Active& request = active_.at(update.id);
        if (!request.constraint || update.finish) return;
        if (update.started_at) request.next_mask = mask_workers_.start(request.constraint, std::nullopt);
        if (update.drawn) request.next_mask = mask_workers_.start(request.constraint, update.drawn->token);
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
            const std::shared_ptr<Generation::Channel>& channel = active_.at(update.id).channel;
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
        for (const auto& [id, request] : active_) turn_away(*request.channel);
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
    std::unordered_map<RequestId, Active> active_;  // the unfinished requests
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
    MaskWorkers mask_workers_;
    std::once_flag joined_;
    std::thread thread_;  // last, as it uses all the above from its start
};

Engine::Engine(std::unique_ptr<Runner> runner, Options options)
    : loop_(std::make_unique<Loop>(std::move(runner), std::move(options))) {}

Engine::~Engine() { stop(); }

Runner::Limits Engine::limits() const { return loop_->limits(); }

std::optional<Generation> Engine::submit(Request request) { return loop_->submit(std::move(request)); }

uint64_t Engine::new_cache_scope() { return loop_->new_cache_scope(); }

std::vector<Engine::Running> Engine::running() const { return loop_->running(); }

Engine::Counters Engine::counters() const { return loop_->counters(); }

std::optional<std::string> Engine::failure() const { return loop_->failure(); }

void Engine::stop() { loop_->stop(); }

}  // namespace vkserve
