#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/schedule/page_pool.h"
#include "engine/schedule/request.h"
#include "engine/schedule/runner.h"

namespace vkserve::schedule {

using RequestId = uint64_t;

/// One request's tokens, and how far the KV cache has come with them. Its positions fall into ranges:
///
///     | published pages | computed | in submitted steps | not yet planned |
///
/// A queued sequence holds no page, and all its positions are in the last range.
class Sequence {
public:
    Sequence(RequestId id, Request request, uint32_t context);

    [[nodiscard]] RequestId id() const { return id_; }
    [[nodiscard]] uint32_t slot() const { return slot_; }
    [[nodiscard]] std::span<const uint32_t> pages() const { return pages_; }
    [[nodiscard]] bool in_flight() const { return chunks_in_flight_ > 0; }
    [[nodiscard]] bool ended() const { return ended_; }
    [[nodiscard]] bool ran_before() const { return ran_before_; }
    [[nodiscard]] Prefix cache_root() const { return Prefix::root(cache_scope_); }

    /// Whether it is an embedding, and has all of it once so many positions are computed.
    [[nodiscard]] bool is_embedded_by(uint32_t computed) const { return embeds_ && computed == prompt_length_; }

    /// Right after plan(): whether that stopped short of its known tokens.
    [[nodiscard]] bool has_prompt_left() const { return planned_ < accepted_; }

    /// Whether its next chunk is one generated token.
    [[nodiscard]] bool decoding() const {
        return !postponed_ && planned_ >= prompt_length_ && planned_ + 1 == length() && length() < max_length_;
    }

    /// The tokens that may come from the prefix cache: never the last, or any other whose logits are needed.
    [[nodiscard]] std::span<const Token> reusable_tokens() const;

    /// Whether the next page of its prompt to be published is one that `other` could reuse.
    [[nodiscard]] bool will_publish_for(const Sequence& other) const;

    /// The pages it lacks for its next chunk and for `ahead` more tokens, as far as it may grow.
    [[nodiscard]] uint32_t missing_pages(uint32_t ahead = 0) const;

    /// Leaves the queue, starting after the cached pages of `match`.
    void start(uint32_t slot, const PagePool::Match& match, PagePool& pool);

    /// Takes missing_pages() from the pool.
    void grow(PagePool& pool);

    /// Plans up to `budget` tokens, of which up to `logit_rows` draw or are scored, after grow(). Gives nothing if the
    /// last token it may have is being drawn, while it is postponed or awaits its chooser, or for a budget of 0.
    /// The chunk points into this sequence, and is valid until the next call that changes it.
    std::optional<Chunk> plan(uint32_t budget, uint32_t logit_rows);

    /// Takes back the last row of its only chunk in flight, and plans nothing until resume().
    void postpone();
    void resume() { postponed_ = false; }

    /// Notes that its oldest chunk has run, whether or not the result is wanted.
    void land() { --chunks_in_flight_; }

    /// Offers the prefix cache the full pages among the first `computed` positions.
    void publish(uint32_t computed, PagePool& pool);

    /// The token that a row's result stands for: the runner's draw, or the chooser's.
    [[nodiscard]] GeneratedToken token_from(const Drawn& row) const;

    /// Appends a token that was drawn for it, and says whether that ends it.
    std::optional<Finish> accept(Token token);

    /// From now on, the results of its chunks in flight are dropped.
    void end() { ended_ = true; }

    /// Gives back its pages, with no chunk in flight. It keeps its tokens, so it can start again.
    void release(PagePool& pool);

private:
    /// Counts the token that is being drawn, too.
    [[nodiscard]] uint32_t length() const { return accepted_ + draws_in_flight_; }

    RequestId id_;
    Sampling sampling_;
    Chooser chooser_;
    std::vector<Token> stop_tokens_;
    bool use_cache_;
    uint64_t cache_scope_;
    bool masked_;
    bool embeds_;
    uint32_t prompt_length_;
    uint32_t max_length_;  // of the prompt and the output; the last token is never computed

    std::vector<Token> tokens_;  // the accepted ones, then kPendingToken if a submitted chunk stands on that
    uint32_t accepted_;
    uint32_t planned_ = 0;    // positions
    uint32_t reported_from_;  // the rows from here to reported_to_ are yet to be scored, or to give their states
    uint32_t reported_to_;
    uint32_t chunks_in_flight_ = 0;
    uint32_t draws_in_flight_ = 0;
    bool ran_before_ = false;
    bool postponed_ = false;
    bool ended_ = false;

    uint32_t slot_ = 0;
    std::vector<uint32_t> pages_;
    uint32_t published_pages_ = 0;
    Prefix published_prefix_;
};

}  // namespace vkserve::schedule
