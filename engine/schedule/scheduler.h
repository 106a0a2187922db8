#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <optional>
#include <span>
#include <vector>

#include "engine/schedule/caches.h"
#include "engine/schedule/request.h"
#include "engine/schedule/runner.h"
#include "engine/schedule/sequence.h"

namespace vkserve::schedule {

/// News of one request.
struct Update {
    RequestId id = 0;
    std::optional<uint32_t> started_at;   // it has first left the queue, with this many tokens from the prefix cache
    std::vector<Drawn> prompt_rows;       // the next of its prompt's scores or states
    std::optional<GeneratedToken> drawn;  // a stop token too
    std::optional<Finish> finish;         // Finish::kError: its logits were not finite
    DraftOutcome draft;                   // with the last token of a step that had a draft for it
};

/// A chunk whose draws wait for masks: one for the token after its sequence's last, and one after each of its draft.
struct MaskedChunk {
    RequestId id = 0;  // which may have ended
    std::vector<Token> draft;

    [[nodiscard]] size_t draws() const { return 1 + draft.size(); }
};

/// Decides which tokens of which sequences make each step. It has no thread and no clock, and it sees the runner
/// only through the steps it plans and the results it is given.
///
/// Requests start in order of arrival, except that one waits while a running prompt computes a prefix of it, or while
/// its images are encoded. When pages run out the newest goes back to the head of the queue, and is recomputed later.
/// The oldest is never preempted and one sequence always fits, so every request ends. Window pages count as pages in
/// all this. A request takes its recurrent states when it starts, so nothing is preempted for those.
class Scheduler {
public:
    /// A request starts only if it and all that run have pages for this many more tokens. So nothing is preempted
    /// right after it starts, and a preempted request stays out until room has really been made.
    static constexpr uint32_t kHeadroomTokens = 64;

    /// Every stream waits for the whole step, so one with a decoding sequence holds at most this many tokens. That is
    /// enough for products to be bound by arithmetic, so a larger step would gain little.
    static constexpr uint32_t kPacedStepTokens = 768;
    /// With very many streams the bound grows to leave prompts this much, in multiples of kRowGranule.
    static constexpr uint32_t kLeastPromptShare = 384;
    static constexpr uint32_t kRowGranule = 128;  // products pad their rows to about this

    explicit Scheduler(Runner::Limits limits);

    /// Those given, with `context` lowered to what the pages can hold.
    [[nodiscard]] const Runner::Limits& limits() const { return limits_; }
    [[nodiscard]] uint32_t running() const { return static_cast<uint32_t>(running_.size()); }
    [[nodiscard]] uint32_t held_pages() const { return caches_.pages.held(); }
    [[nodiscard]] uint32_t cached_pages() const { return caches_.pages.cached(); }
    [[nodiscard]] uint32_t free_pages() const { return caches_.pages.available() - cached_pages(); }
    [[nodiscard]] uint32_t held_window_pages() const { return caches_.windows.pool.held(); }
    [[nodiscard]] uint32_t held_states() const { return caches_.states.held(); }
    [[nodiscard]] uint64_t preemptions() const { return preemptions_; }
    [[nodiscard]] uint32_t steps_in_flight() const { return static_cast<uint32_t>(steps_.size()); }

    /// Queues a request that has passed check_request(). With Limits::encodes it has Request::pooling.
    void add(RequestId id, Request request);

    /// Does nothing if the request has ended.
    void cancel(RequestId id, Finish finish = Finish::kCancelled);

    /// False while a step in flight has to get its masks or be applied before any other can be planned.
    [[nodiscard]] bool may_plan() const;

    /// The next step, which the caller must submit before it changes the scheduler again. If this is empty, a step in
    /// flight has to get its masks or be applied first; with none in flight, every request is postponed or
    /// waits for wanted_tiles().
    [[nodiscard]] std::span<const Chunk> plan();

    /// The sequences that would decode in the next step. Empty while a prompt is being computed: those steps are bound
    /// by arithmetic, and drafts would slow them.
    [[nodiscard]] std::vector<Stream> streams() const;

    // For one of those, with no step in flight: see Sequence. No step is planned while one with a draft is in flight.
    uint32_t make_draft_room(RequestId id, uint32_t wanted);
    void propose(RequestId id, std::vector<Token> draft);

    /// What queued requests lack to start, oldest first. Every other time the one that lacks least goes ahead, so that
    /// a long document does not hold up a single picture. The list ends at a request that has its embeddings and still
    /// waits, so that those do not pile up.
    [[nodiscard]] std::vector<SharedTile> wanted_tiles() const;

    /// Gives an embedding to the requests that lack it, and returns those.
    std::vector<RequestId> supply(const SharedEmbedding& embedding);

    /// Those of the newest step, in the order of Runner::draw(). A mask follows from its request's latest token, so an
    /// older step has to be applied first.
    [[nodiscard]] const std::vector<MaskedChunk>& awaited_masks() const { return awaited_masks_; }
    void note_masks_given() { awaited_masks_.clear(); }

    /// For one of those that has masks only for its first draws, at least one: the others are dropped.
    void keep_draws(RequestId id, uint32_t draws);

    /// For one of those whose mask is late: what it draws is dropped, and it sits out until resume().
    void postpone(RequestId id);

    /// Has the dropped row computed again. Returns false, and does nothing, until its step has been applied.
    bool resume(RequestId id);

    /// Takes the results of the oldest step in flight.
    void apply(std::vector<Drawn> results);

    /// The news since the last call, oldest first.
    [[nodiscard]] std::vector<Update> take_updates();

    /// Throws unless every page, state and slot is accounted for.
    void audit() const;

private:
    using Sequences = std::list<Sequence>;  // they move between lists by splicing, which keeps iterators valid

    struct PlannedChunk {
        Sequences::iterator sequence;
        uint32_t position;
        uint32_t end;          // the position after its last token
        uint32_t prompt_rows;  // its targets or states
        uint32_t draws;
        uint32_t first_draw;          // among the step's rows with logits
        uint32_t kept_draws = draws;  // the others lack masks

        [[nodiscard]] size_t results() const { return prompt_rows + draws; }
    };

    [[nodiscard]] Sequence& running_sequence(RequestId id);
    [[nodiscard]] PlannedChunk& newest_chunk_of(RequestId id);
    [[nodiscard]] uint32_t step_budget() const;
    [[nodiscard]] bool lacks_pages() const;
    bool make_room();
    void preempt_newest();
    void plan_chunk(Sequences::iterator sequence);
    void plan_queued();
    [[nodiscard]] bool has_room_for(const Sequence& sequence, const Caches::Hit& hit) const;
    [[nodiscard]] Caches::Hit find_start(const Sequence& sequence) const;
    void start(Sequences::iterator sequence, const Caches::Hit& hit);
    void apply_chunk(const PlannedChunk& chunk, std::span<Drawn> results);
    uint32_t apply_draws(const PlannedChunk& chunk, std::span<const Drawn> draws, Update& update);
    void fail_sequence(Sequences::iterator sequence);
    void end(Sequences::iterator sequence);
    void release(Sequence& sequence);
    void release_ended();

    Runner::Limits limits_;
    Caches caches_;
    EmbeddingCache embeddings_;
    std::vector<uint32_t> free_slots_;
    std::vector<uint64_t> tenures_;  // [slot]: see Stream, for this and the next
    std::vector<std::optional<uint32_t>> latest_rows_;
    Sequences queued_;
    Sequences running_;  // oldest first
    Sequences ended_;    // each keeps its slot, pages and states while a step in flight uses them
    std::deque<std::vector<PlannedChunk>> steps_;
    std::vector<MaskedChunk> awaited_masks_;
    std::vector<Update> updates_;
    uint64_t preemptions_ = 0;
    bool oldest_was_served_ = false;  // by the latest supply(), of the requests that lacked any tile

    // The step being planned.
    std::vector<Chunk> chunks_;
    std::vector<PlannedChunk> planned_;
    uint32_t budget_ = 0;        // tokens
    uint32_t logit_rows_ = 0;    // left for targets and for the first draw of a chunk
    uint32_t draft_tokens_ = 0;  // left
};

}  // namespace vkserve::schedule
