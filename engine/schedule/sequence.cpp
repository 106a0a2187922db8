#include "engine/schedule/sequence.h"

#include <algorithm>
#include <utility>

#include "engine/base/integers.h"

namespace vkserve::schedule {

Sequence::Sequence(RequestId id, Request request, uint32_t context)
    : id_(id),
      sampling_(std::move(request.sampling)),
      chooser_(std::move(request.chooser)),
      stop_tokens_(std::move(request.stop_tokens)),
      use_cache_(request.use_cache && !request.pooling),
      cache_scope_(request.cache_scope),
      masked_(request.constraint != nullptr),
      embeds_(request.pooling.has_value()),
      prompt_length_(static_cast<uint32_t>(request.prompt.size())),
      max_length_(prompt_length_ + (embeds_ ? 1 : std::min(request.max_tokens, context - prompt_length_))),
      tokens_(std::move(request.prompt)),
      accepted_(prompt_length_),
      reported_from_(request.pooling == Pooling::kLast ? prompt_length_ - 1 : 0),
      reported_to_(embeds_ ? prompt_length_ : (request.scores_prompt ? prompt_length_ - 1 : 0)) {
    if (chooser_) sampling_ = {.temperature = 0, .logprobs = true};  // the cheapest draw, as it is dropped
}

std::span<const Token> Sequence::reusable_tokens() const {
    if (!use_cache_) return {};
    return std::span(tokens_).first(reported_from_ < reported_to_ ? reported_from_ : accepted_ - 1);
}

bool Sequence::will_publish_for(const Sequence& other) const {
    const uint32_t end = (published_pages_ + 1) * kPageTokens;
    const std::span<const Token> wanted = other.reusable_tokens();
    return use_cache_ && cache_scope_ == other.cache_scope_ && end <= prompt_length_ && end <= wanted.size() &&
           std::ranges::equal(wanted.first(end), std::span(tokens_).first(end));
}

uint32_t Sequence::missing_pages(uint32_t ahead) const {
    const uint32_t positions = std::min(length() + ahead, max_length_ - 1);
    return ceil_div(positions, kPageTokens) - static_cast<uint32_t>(pages_.size());
}

void Sequence::start(uint32_t slot, const PagePool::Match& match, PagePool& pool) {
    pool.hold(match.pages);
    slot_ = slot;
    pages_ = match.pages;
    published_pages_ = static_cast<uint32_t>(pages_.size());
    published_prefix_ = match.prefix;
    planned_ = published_pages_ * kPageTokens;
}

void Sequence::grow(PagePool& pool) {
    for (uint32_t missing = missing_pages(); missing > 0; --missing) pages_.push_back(pool.allocate());
}

std::optional<Chunk> Sequence::plan(uint32_t budget, uint32_t logit_rows) {
    if (length() == max_length_ || planned_ == length() || postponed_ || budget == 0) return std::nullopt;
    if (chooser_ && draws_in_flight_ > 0) return std::nullopt;
    tokens_.resize(length(), kPendingToken);
    const std::span<const Token> tokens = tokens_;
    const bool scores = !embeds_ && reported_from_ < reported_to_;
    const uint32_t end = std::min({length(), planned_ + budget, scores ? reported_from_ + logit_rows : UINT32_MAX});
    Chunk chunk{.slot = slot_,
                .position = planned_,
                .tokens = tokens.subspan(planned_, end - planned_),
                .pages = pages().first(ceil_div(end, kPageTokens))};
    const uint32_t reported = std::clamp(end, reported_from_, reported_to_) - reported_from_;
    if (scores) chunk.targets = tokens.subspan(reported_from_ + 1, reported);
    if (embeds_) chunk.states = reported;
    reported_from_ += reported;
    if (end == length() && !embeds_) {
        chunk.sampling = &sampling_;
        chunk.masked = masked_;
        if (sampling_.has_penalties()) chunk.recent = tokens.last(std::min(end, sampling_.penalty_window));
        ++draws_in_flight_;
    }
    planned_ = end;
    ++chunks_in_flight_;
    return chunk;
}

void Sequence::postpone() {
    --planned_;
    --draws_in_flight_;
    postponed_ = true;
}

void Sequence::publish(uint32_t computed, PagePool& pool) {
    if (!use_cache_) return;
    for (; published_pages_ < computed / kPageTokens; ++published_pages_) {
        const PageTokens tokens = std::span(tokens_).subspan(published_pages_ * kPageTokens).first<kPageTokens>();
        published_prefix_ = pool.publish(pages_[published_pages_], published_prefix_, tokens);
    }
}

GeneratedToken Sequence::token_from(const Drawn& row) const {
    if (chooser_ && row.logprobs) return {.token = chooser_(*row.logprobs, accepted_)};
    return {row.token, row.logprobs};
}

std::optional<Finish> Sequence::accept(Token token) {
    --draws_in_flight_;
    tokens_.resize(++accepted_);
    tokens_.back() = token;
    if (std::ranges::find(stop_tokens_, token) != stop_tokens_.end()) return Finish::kStopToken;
    if (accepted_ == max_length_) return Finish::kLength;
    return std::nullopt;
}

void Sequence::release(PagePool& pool) {
    pool.release(pages_);
    pages_.clear();
    ran_before_ = true;
    postponed_ = false;
}

}  // namespace vkserve::schedule
