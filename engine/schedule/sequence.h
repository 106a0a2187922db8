#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/schedule/caches.h"
#include "engine/schedule/checkpoints.h"
#include "engine/schedule/recurrent_states.h"
#include "engine/schedule/request.h"
#include "engine/schedule/runner.h"
#include "engine/schedule/sequence_images.h"
#include "engine/schedule/stream.h"
#include "engine/schedule/window_pages.h"

namespace vkserve::schedule {

/// One request's tokens, and how far the KV cache has come with them. Its positions fall into ranges:
///
///     | published pages | computed | in submitted steps | not yet planned |
///
/// A queued sequence holds no page and no state, and all its positions are in the last range.
///
/// A *draft* guesses the tokens after its last one. Their rows go into the same chunk and each draws as usual, so a
/// draw holds for as long as the guesses before it were what was drawn. The cells of the other rows are simply written
/// again. A recurrent state cannot be cut short, so there the next chunk *replays* the guesses that were right.
class Sequence {
public:
    Sequence(RequestId id, Request request, const Runner::Limits& limits);

    [[nodiscard]] RequestId id() const { return id_; }
    [[nodiscard]] uint32_t slot() const { return slot_; }
    [[nodiscard]] uint32_t prompt_length() const { return prompt_length_; }
    [[nodiscard]] bool in_flight() const { return chunks_in_flight_ > 0; }
    [[nodiscard]] bool ended() const { return ended_; }
    [[nodiscard]] bool ran_before() const { return ran_before_; }
    [[nodiscard]] Prefix cache_root() const { return Prefix::root(cache_scope_); }
    [[nodiscard]] bool shares_embeddings() const { return use_cache_ && cache_scope_ == 0; }
    [[nodiscard]] SequenceImages& images() { return images_; }
    [[nodiscard]] const SequenceImages& images() const { return images_; }

    /// Whether it is an embedding, and has all of it once so many positions are computed.
    [[nodiscard]] bool is_embedded_by(uint32_t computed) const { return embeds_ && computed == prompt_length_; }

    /// Right after plan(): whether that stopped short of its known tokens, but for one that has to run alone.
    [[nodiscard]] bool has_prompt_left() const { return planned_ + (draws_alone() ? 1 : 0) < accepted_; }

    /// Whether its next chunk is one generated token, after any that it replays.
    [[nodiscard]] bool decoding() const {
        const bool is_next = replays_ || planned_ + 1 == length();
        return !postponed_ && planned_ >= prompt_length_ && is_next && length() < max_length_;
    }

    /// Whether it has known tokens to compute, apart from those of decoding.
    [[nodiscard]] bool prefilling() const { return !postponed_ && planned_ < accepted_ && !decoding(); }

    /// While it is decoding.
    [[nodiscard]] Stream stream() const;

    /// The tokens that may come from the prefix cache: never the last, or any other whose logits are needed.
    [[nodiscard]] std::span<const Token> reusable_tokens() const;

    /// Whether the next part of its prompt that the cache gains is one that `other` could reuse.
    [[nodiscard]] bool will_publish_for(const Sequence& other) const;

    /// The pages it lacks for its next chunk and for `ahead` more tokens, as far as it may grow.
    [[nodiscard]] uint32_t missing_pages(uint32_t ahead = 0) const;

    /// The window pages it lacks for its next row. A longer chunk takes what there is when it is planned.
    [[nodiscard]] uint32_t missing_window_pages() const { return window_pages_.missing(next_row_end()); }

    /// How many more window pages it will hold on its way to `ahead` more tokens.
    [[nodiscard]] uint32_t window_growth(uint32_t ahead, const Caches& caches) const {
        return window_pages_.growth(positions(ahead), caches.windows);
    }

    /// The recurrent states that it holds while it runs, snapshots apart.
    [[nodiscard]] uint32_t own_states() const { return recurrent_ ? RecurrentStates::owned(masked_) : 0; }

    /// Adds what it holds.
    void list_holds(Caches::Holds& holds) const;

    /// Leaves the queue, starting after the cached pages of `hit`.
    void start(uint32_t slot, const Caches::Hit& hit, Caches& caches);

    /// Takes missing_pages() and missing_window_pages() from the pools.
    void grow(Caches& caches);

    /// Takes pages and a state for a draft of up to `wanted` tokens, but leaves `kept` pages of each kind. Returns how
    /// many tokens it has room for. It is decoding, with no chunk in flight.
    uint32_t make_draft_room(uint32_t wanted, uint32_t kept, Caches& caches);

    /// The next plan() takes what it can of this, within that room, and drops the rest.
    void propose(std::vector<Token> draft) { proposal_ = std::move(draft); }

    /// That of its chunk in flight.
    [[nodiscard]] std::span<const Token> draft() const { return draft_; }

    /// Plans up to `budget` tokens, of which up to `logit_rows` draw or are scored and up to `draft_tokens` more are a
    /// draft, after grow(). Gives nothing if the last token it may have is being drawn, while it is postponed or awaits
    /// its chooser, or for a budget of 0 or of less than the whole image that comes next. The chunk points into this
    /// sequence, and is valid until the next call that changes it.
    std::optional<Chunk> plan(uint32_t budget, uint32_t logit_rows, uint32_t draft_tokens, Caches& caches);

    /// Right after plan() has given nothing: whether that was for lack of room for a whole image.
    [[nodiscard]] bool awaits_larger_step() const { return whole_images_ && planned_ < prompt_length_ && !postponed_; }

    /// Takes back the rows that draw of its only chunk in flight, which starts at `position`, and plans nothing until
    /// resume(). Returns the end of the rows that still count.
    uint32_t postpone(uint32_t position, Caches& caches);
    void resume() { postponed_ = false; }

    /// Notes that its oldest chunk has run, whether or not the result is wanted.
    void land() { --chunks_in_flight_; }

    /// Offers the prefix cache the full pages among the first `computed` positions, and gives back what only those
    /// positions needed.
    void advance(uint32_t computed, Caches& caches);

    /// Takes all that it has offered or reused out of the prefix cache.
    void withdraw(Caches& caches) const;

    /// The token that a row's result stands for: the runner's draw, or the chooser's.
    [[nodiscard]] GeneratedToken token_from(const Drawn& row) const;

    /// Appends a token that was drawn for it, and says whether that ends it.
    std::optional<Finish> accept(Token token);

    /// After accept() has had the draws of a chunk with a draft, up to the first that differs from it: takes back the
    /// rows that do not hold. Returns the end of the others.
    uint32_t settle_draft(uint32_t draws, Caches& caches);

    /// From now on, the results of its chunks in flight are dropped.
    void end() { ended_ = true; }

    /// Gives back its pages and states, with no chunk in flight. It keeps its tokens, so it can start again.
    void release(Caches& caches);

private:
    /// Counts the token that is being drawn, too.
    [[nodiscard]] uint32_t length() const { return accepted_ + draws_in_flight_; }
    /// How many it computes for its known tokens and `ahead` more.
    [[nodiscard]] uint32_t positions(uint32_t ahead) const { return std::min(length() + ahead, max_length_ - 1); }
    [[nodiscard]] uint32_t next_row_end() const { return std::min(planned_ + 1, positions(0)); }
    [[nodiscard]] uint32_t published() const { return static_cast<uint32_t>(serials_.size()) * kPageTokens; }

    /// Whether a row that draws is a chunk of its own. postpone() needs the state from before that row.
    [[nodiscard]] bool draws_alone() const { return masked_ && recurrent_ && !replays_; }

    /// Where its next chunk ends.
    [[nodiscard]] uint32_t chunk_end(uint32_t budget, uint32_t logit_rows, const Caches& caches) const;
    [[nodiscard]] bool scores() const { return !embeds_ && reported_from_ < reported_to_; }

    RequestId id_;
    Sampling sampling_;
    Chooser chooser_;
    std::vector<Token> stop_tokens_;
    bool use_cache_;
    uint64_t cache_scope_;
    bool masked_;
    bool embeds_;
    bool recurrent_;
    bool whole_images_;
    uint32_t second_text_;
    uint32_t prompt_length_;
    uint32_t max_length_;  // of the prompt and the output; the last token is never computed

    std::vector<Token> tokens_;  // the accepted ones, then what a submitted chunk stands on: kPendingToken or a draft
    std::vector<Token> proposal_;
    std::vector<Token> draft_;
    SequenceImages images_;
    uint32_t accepted_;
    uint32_t planned_ = 0;    // positions
    uint32_t reported_from_;  // the rows from here to reported_to_ are yet to be scored, or to give their states
    uint32_t reported_to_;
    uint32_t chunks_in_flight_ = 0;
    uint32_t draws_in_flight_ = 0;
    bool ran_before_ = false;
    bool postponed_ = false;
    bool replays_ = false;  // in its next chunk
    bool ended_ = false;

    uint32_t slot_ = 0;
    std::vector<uint32_t> pages_;
    std::vector<uint64_t> serials_;  // of the prefix that each of its published pages ends
    Prefix published_prefix_;
    uint32_t found_ = 0;  // see Caches::Hit
    Checkpoints checkpoints_;
    WindowPages window_pages_;
    RecurrentStates states_;
};

}  // namespace vkserve::schedule
