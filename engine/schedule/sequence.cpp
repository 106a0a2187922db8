#include "engine/schedule/sequence.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "engine/base/integers.h"

namespace vkserve::schedule {
namespace {

auto marks_before(const Sequence& sequence, uint32_t position) {
    const PageMarks& marks = sequence.images().marks();
    return std::ranges::subrange(marks.begin(), marks.lower_bound(position / kPageTokens));
}

}  // namespace

Sequence::Sequence(RequestId id, Request request, const Runner::Limits& limits)
    : id_(id),
      sampling_(std::move(request.sampling)),
      chooser_(std::move(request.chooser)),
      stop_tokens_(std::move(request.stop_tokens)),
      use_cache_(request.use_cache && !request.pooling),
      cache_scope_(request.cache_scope),
      masked_(request.constraint != nullptr),
      embeds_(request.pooling.has_value()),
      recurrent_(limits.states > 0),
      whole_images_(limits.whole_images && !request.images.empty()),
      second_text_(request.second_text),
      prompt_length_(static_cast<uint32_t>(request.prompt.size())),
      max_length_(prompt_length_ + (embeds_ ? 1 : std::min(request.max_tokens, limits.context - prompt_length_))),
      tokens_(std::move(request.prompt)),
      images_(std::move(request.images)),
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
    // Pages that it only computes again add nothing to the cache, and neither do those after its last snapshot.
    const uint32_t end =
        published() < checkpoints_.fork ? checkpoints_.fork : std::max(published(), found_) + kPageTokens;
    const uint32_t last = recurrent_ ? checkpoints_.turn : prompt_length_;
    const std::span<const Token> wanted = other.reusable_tokens();
    return use_cache_ && cache_scope_ == other.cache_scope_ && end <= last && end <= wanted.size() &&
           std::ranges::equal(wanted.first(end), std::span(tokens_).first(end)) &&
           std::ranges::equal(marks_before(*this, end), marks_before(other, end));
}

uint32_t Sequence::missing_pages(uint32_t ahead) const {
    const uint32_t needed = ceil_div(positions(ahead), kPageTokens);
    return needed - std::min(needed, static_cast<uint32_t>(pages_.size()));  // a draft may have left it more
}

Stream Sequence::stream() const {
    const uint32_t horizon = recurrent_ ? std::min(max_length_, states_.draft_horizon(length())) : max_length_;
    return {.id = id_,
            .slot = slot_,
            .tokens = std::span(tokens_).first(accepted_),
            .pending = draws_in_flight_,
            .left = max_length_ - length(),
            .room = chooser_ ? 0 : horizon - 1 - length(),
            .sampling = &sampling_,
            .pages = pages_,
            .serials = serials_,
            .images = images_.all()};
}

void Sequence::list_holds(Caches::Holds& holds) const {
    std::ranges::copy(pages_, std::back_inserter(holds.pages));
    std::ranges::copy(window_pages_.held(), std::back_inserter(holds.window_pages));
    std::ranges::copy(states_.held(), std::back_inserter(holds.states));
}

void Sequence::start(uint32_t slot, const Caches::Hit& hit, Caches& caches) {
    caches.pages.hold(hit.match.pages);
    slot_ = slot;
    pages_ = hit.match.pages;
    for (const uint32_t page : pages_) serials_.push_back(caches.pages.serial_of(page));
    published_prefix_ = hit.match.prefix;
    planned_ = published();
    found_ = hit.found;
    if (use_cache_) checkpoints_ = Checkpoints::of(prompt_length_, planned_, found_, images_.end());
    if (caches.has_window()) window_pages_.start(serials_, checkpoints_, caches.windows);
    if (recurrent_) {
        const uint32_t rolls_after = use_cache_ ? prompt_length_ : UINT32_MAX;
        states_.start(serials_, {masked_, checkpoints_, rolls_after}, caches.states);
    }
}

void Sequence::grow(Caches& caches) {
    for (uint32_t missing = missing_pages(); missing > 0; --missing) pages_.push_back(caches.pages.allocate());
    if (caches.has_window()) window_pages_.grow(next_row_end(), caches.windows);
}

uint32_t Sequence::make_draft_room(uint32_t wanted, uint32_t kept, Caches& caches) {
    const auto reach = [kept](size_t held, uint32_t available) {
        return uint64_t{kPageTokens} * (held + available - std::min(available, kept));
    };
    uint64_t end = length() + std::min(wanted, stream().room);
    end = std::min(end, reach(pages_.size(), caches.pages.available()));
    if (caches.has_window()) end = std::min(end, reach(window_pages_.table().size(), caches.windows.pool.available()));
    if (end <= length() || (recurrent_ && !states_.borrow(caches.states))) return 0;
    const auto room = static_cast<uint32_t>(end - length());
    for (uint32_t missing = missing_pages(room); missing > 0; --missing) pages_.push_back(caches.pages.allocate());
    if (caches.has_window()) window_pages_.grow(length() + room, caches.windows);
    return room;
}

uint32_t Sequence::chunk_end(uint32_t budget, uint32_t logit_rows, const Caches& caches) const {
    uint32_t end = std::min({length(), planned_ + budget, scores() ? reported_from_ + logit_rows : UINT32_MAX});
    if (caches.has_window()) end = static_cast<uint32_t>(std::min<uint64_t>(end, window_pages_.reach(caches.windows)));
    if (whole_images_) end = std::max(images_.before_cut(end), planned_);
    return draws_alone() && end == length() && end > planned_ + 1 ? end - 1 : end;
}

std::optional<Chunk> Sequence::plan(uint32_t budget, uint32_t logit_rows, uint32_t draft_tokens, Caches& caches) {
    std::vector<Token> proposal = std::exchange(proposal_, {});
    if (length() == max_length_ || planned_ == length() || postponed_ || budget == 0) return std::nullopt;
    if (chooser_ && draws_in_flight_ > 0) return std::nullopt;
    tokens_.resize(length(), kPendingToken);
    const uint32_t known_end = chunk_end(budget, logit_rows, caches);
    if (known_end == planned_) return std::nullopt;
    const bool draws = known_end == length() && !embeds_;
    if (draws) {
        draft_ = std::move(proposal);
        draft_.resize(std::min<size_t>({draft_.size(), budget - (known_end - planned_), draft_tokens}));
        tokens_.insert(tokens_.end(), draft_.begin(), draft_.end());
    }
    const uint32_t end = known_end + static_cast<uint32_t>(draft_.size());
    const std::span<const Token> tokens = tokens_;
    Chunk chunk{.slot = slot_,
                .position = planned_,
                .tokens = tokens.subspan(planned_, end - planned_),
                .pages = std::span(pages_).first(ceil_div(end, kPageTokens)),
                .second_text = second_text_,
                .images = images_.all(),
                .next = end < accepted_ ? tokens[end] : 0};
    const uint32_t reported = std::clamp(end, reported_from_, reported_to_) - reported_from_;
    if (scores()) chunk.targets = tokens.subspan(reported_from_ + 1, reported);
    if (embeds_) chunk.states = reported;
    reported_from_ += reported;
    if (draws) {
        chunk.sampling = &sampling_;
        chunk.draws = 1 + static_cast<uint32_t>(draft_.size());
        chunk.recent = sampling_.penalised(tokens, chunk.draws);
        chunk.masked = masked_;
        ++draws_in_flight_;
        replays_ = false;
    }
    if (caches.has_window()) {
        window_pages_.grow(end, caches.windows);
        chunk.window_pages = window_pages_.table().first(chunk.pages.size());
    }
    if (recurrent_) {
        chunk.recurrent = draft_.empty() ? states_.plan(planned_, end, chunk.masked, caches.states)
                                         : states_.plan_draft(planned_, known_end, chunk.masked);
    }
    planned_ = end;
    ++chunks_in_flight_;
    return chunk;
}

uint32_t Sequence::postpone(uint32_t position, Caches& caches) {
    --draws_in_flight_;
    postponed_ = true;
    draft_.clear();
    planned_ = recurrent_ ? position : length() - 1;
    replays_ = planned_ + 1 < length();
    if (recurrent_) states_.take_back(planned_, caches.states);
    return planned_;
}

void Sequence::advance(uint32_t computed, Caches& caches) {
    while (use_cache_ && published() + kPageTokens <= computed) {
        const PageTokens tokens = std::span(tokens_).subspan(published()).first<kPageTokens>();
        published_prefix_ = caches.pages.publish(pages_[serials_.size()], published_prefix_, tokens,
                                                 mark_of(images_.marks(), serials_.size()));
        serials_.push_back(published_prefix_.serial);
    }
    images_.drop_embeddings(computed);
    if (caches.has_window()) window_pages_.advance(computed, serials_, caches.windows);
    if (recurrent_) states_.advance(computed, serials_, caches.states);
}

void Sequence::withdraw(Caches& caches) const {
    for (const uint32_t page : pages_) caches.pages.withdraw(page);
    // A twin may have replaced one of its pages, and kept what goes with it.
    for (const uint64_t serial : serials_) caches.withdraw_beside(serial);
}

GeneratedToken Sequence::token_from(const Drawn& row) const {
    if (chooser_ && row.logprobs) return {.token = chooser_(*row.logprobs, accepted_)};
    return {row.token, row.logprobs};
}

std::optional<Finish> Sequence::accept(Token token) {
    if (draft_.empty()) --draws_in_flight_;
    tokens_.resize(++accepted_);
    tokens_.back() = token;
    if (std::ranges::find(stop_tokens_, token) != stop_tokens_.end()) return Finish::kStopToken;
    if (accepted_ == max_length_) return Finish::kLength;
    return std::nullopt;
}

uint32_t Sequence::settle_draft(uint32_t draws, Caches& caches) {
    const bool is_accepted = draws > draft_.size();
    --draws_in_flight_;
    draft_.clear();
    planned_ = accepted_ - (recurrent_ && !is_accepted ? draws : 1);
    replays_ = planned_ + 1 < accepted_;
    if (recurrent_) states_.settle_draft(is_accepted, caches.states);
    return planned_;
}

void Sequence::release(Caches& caches) {
    if (caches.has_window()) window_pages_.release(serials_, caches.windows);
    if (recurrent_ && !ended_) RecurrentStates::keep_all(serials_, caches.states);
    if (recurrent_) states_.release(caches.states);
    caches.pages.release(pages_);
    images_.drop_embeddings(prompt_length_);
    pages_.clear();
    serials_.clear();
    proposal_.clear();
    ran_before_ = true;
    postponed_ = false;
    replays_ = false;
}

}  // namespace vkserve::schedule
