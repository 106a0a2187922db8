#include "engine/schedule/scheduler.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/integers.h"

namespace vkserve::schedule {
namespace {

Runner::Limits usable(Runner::Limits limits) {
    limits.context = static_cast<uint32_t>(std::min(uint64_t{limits.context}, uint64_t{limits.pages} * kPageTokens));
    if (limits.encodes) limits.context = std::min(limits.context, limits.step_tokens);
    if (limits.context < 2) fail("a context of {} tokens cannot hold a prompt and an answer", limits.context);
    if (limits.sequences == 0 || limits.sequences > limits.step_tokens) {
        fail("cannot run {} sequences in steps of {} tokens", limits.sequences, limits.step_tokens);
    }
    if (limits.sequences + (2 * uint64_t{limits.draft_tokens}) > limits.step_tokens) {
        fail("steps of {} tokens have no room for drafts of {}", limits.step_tokens, limits.draft_tokens);
    }
    const uint64_t least_window_pages = ((uint64_t{limits.window} + limits.step_tokens) / kPageTokens) + 2;
    if (limits.window > 0 && limits.window_pages < std::min(uint64_t{limits.pages}, least_window_pages)) {
        fail("{} pages cannot hold a window of {} tokens and a step of {}", limits.window_pages, limits.window,
             limits.step_tokens);
    }
    if (limits.states > 0 && limits.states <= limits.sequences) {
        fail("{} sequences need more than {} recurrent states", limits.sequences, limits.states);
    }
    return limits;
}

}  // namespace

Scheduler::Scheduler(Runner::Limits limits)
    : limits_(usable(limits)),
      caches_(limits_),
      embeddings_(limits.cached_image_tokens),
      free_slots_(limits.sequences),
      tenures_(limits.sequences),
      latest_rows_(limits.sequences) {
    std::iota(free_slots_.rbegin(), free_slots_.rend(), 0U);
}

void Scheduler::add(RequestId id, Request request) { queued_.emplace_back(id, std::move(request), limits_); }

void Scheduler::cancel(RequestId id, Finish finish) {
    if (const auto running = std::ranges::find(running_, id, &Sequence::id); running != running_.end()) {
        end(running);
        release_ended();
    } else if (const auto queued = std::ranges::find(queued_, id, &Sequence::id); queued != queued_.end()) {
        queued_.erase(queued);
    } else {
        return;
    }
    updates_.push_back({.id = id, .finish = finish});
}

std::span<const Chunk> Scheduler::plan() {
    if (!may_plan() || !make_room()) return {};
    chunks_.clear();
    budget_ = step_budget();
    logit_rows_ = limits_.sequences;
    draft_tokens_ = limits_.draft_tokens;
    // A request starts only when every earlier prompt has at most one row left to plan, so only the newest can have
    // more. This order therefore serves decoding first, and leaves at least a token for each sequence.
    for (auto sequence = running_.begin(); sequence != running_.end(); ++sequence) plan_chunk(sequence);
    plan_queued();
    if (!chunks_.empty()) steps_.push_back(std::exchange(planned_, {}));
    return chunks_;
}

bool Scheduler::may_plan() const {
    const bool has_draft = !steps_.empty() && std::ranges::max(steps_.back(), {}, &PlannedChunk::draws).draws > 1;
    return steps_.size() < Runner::kMaxStepsInFlight && awaited_masks_.empty() && !has_draft;
}

std::vector<Stream> Scheduler::streams() const {
    std::vector<Stream> streams;
    for (const Sequence& sequence : running_) {
        if (sequence.prefilling()) return {};
        if (!sequence.decoding()) continue;
        streams.push_back(sequence.stream());
        streams.back().tenure = tenures_[sequence.slot()];
        streams.back().latest_row = latest_rows_[sequence.slot()];
    }
    return streams;
}

Sequence& Scheduler::running_sequence(RequestId id) { return *std::ranges::find(running_, id, &Sequence::id); }

// Each sequence keeps a page for its next row, so that no draft causes a preemption in its own step.
uint32_t Scheduler::make_draft_room(RequestId id, uint32_t wanted) {
    return running_sequence(id).make_draft_room(wanted, running(), caches_);
}

void Scheduler::propose(RequestId id, std::vector<Token> draft) { running_sequence(id).propose(std::move(draft)); }

uint32_t Scheduler::step_budget() const {
    const auto streams = static_cast<uint32_t>(std::ranges::count_if(running_, &Sequence::decoding));
    if (streams == 0) return limits_.step_tokens;
    const uint32_t for_many = round_up(streams + kLeastPromptShare, kRowGranule);
    return std::min(limits_.step_tokens, std::max(kPacedStepTokens, for_many));
}

bool Scheduler::lacks_pages() const {
    uint32_t pages = 0;
    uint32_t window_pages = 0;
    for (const Sequence& sequence : running_) {
        pages += sequence.missing_pages();
        if (caches_.has_window()) window_pages += sequence.missing_window_pages();
    }
    return pages > caches_.pages.available() || window_pages > caches_.windows.pool.available();
}

/// Gives each running sequence the pages for its next chunk. Fails if that takes a preemption while a step is in
/// flight: the step uses the victim's pages, and its end may free others.
bool Scheduler::make_room() {
    while (lacks_pages()) {
        if (!steps_.empty()) return false;
        preempt_newest();
    }
    for (Sequence& sequence : running_) sequence.grow(caches_);
    return true;
}

void Scheduler::preempt_newest() {
    release(running_.back());
    queued_.splice(queued_.begin(), running_, std::prev(running_.end()));
    ++preemptions_;
}

void Scheduler::plan_chunk(Sequences::iterator sequence) {
    const std::optional<Chunk> chunk = sequence->plan(budget_, logit_rows_, draft_tokens_, caches_);
    if (!chunk) {
        if (sequence->awaits_larger_step()) budget_ = 0;  // if later requests could start, it might never get one
        return;
    }
    const auto tokens = static_cast<uint32_t>(chunk->tokens.size());
    const auto targets = static_cast<uint32_t>(chunk->targets.size());
    const uint32_t draws = chunk->drawing_rows();
    const std::span<const Token> draft = sequence->draft();
    const uint32_t first_draw = limits_.logit_rows() - logit_rows_ - draft_tokens_ + targets;
    logit_rows_ -= targets + std::min(draws, 1U);
    draft_tokens_ -= static_cast<uint32_t>(draft.size());
    budget_ = sequence->has_prompt_left() || logit_rows_ == 0 ? 0 : budget_ - tokens;
    chunks_.push_back(*chunk);
    planned_.push_back({sequence, chunk->position, chunk->end(), targets + chunk->states, draws, first_draw});
    if (chunk->masked) awaited_masks_.push_back({sequence->id(), {draft.begin(), draft.end()}});
}

void Scheduler::plan_queued() {
    size_t waiting = 0;  // for a prefix; later requests pass them, but leave them a slot each
    for (auto next = queued_.begin(); next != queued_.end() && budget_ > 0 && waiting < free_slots_.size();) {
        const auto sequence = next++;
        if (!sequence->images().lacking().empty()) continue;  // the encoder takes too long to keep a slot for it
        if (std::ranges::any_of(running_, [&](const Sequence& other) { return other.will_publish_for(*sequence); })) {
            ++waiting;
            continue;
        }
        const Caches::Hit hit = find_start(*sequence);
        if (!has_room_for(*sequence, hit)) return;  // if smaller requests could pass it, it might never get its pages
        sequence->images().gather(hit.position(), sequence->shares_embeddings() ? &embeddings_ : nullptr);
        if (!sequence->images().lacking().empty()) continue;
        start(sequence, hit);
        plan_chunk(sequence);
    }
}

std::vector<SharedTile> Scheduler::wanted_tiles() const {
    std::vector<const SequenceImages*> line;
    for (const Sequence& sequence : queued_) {
        const SequenceImages& images = sequence.images();
        if (images.lacking().empty() && images.holds_embeddings()) break;
        if (!images.lacking().empty()) line.push_back(&images);
    }
    if (line.empty()) return {};
    const SequenceImages* smallest = std::ranges::min(line, {}, &SequenceImages::lacking_tokens);
    std::vector<SharedTile> wanted;
    std::unordered_set<std::string_view> keys;
    if (oldest_was_served_) line.insert(line.begin(), smallest);
    for (const SequenceImages* images : line) {
        for (const SharedTile& tile : images->lacking()) {
            if (keys.insert(tile->key).second) wanted.push_back(tile);
        }
    }
    return wanted;
}

std::vector<RequestId> Scheduler::supply(const SharedEmbedding& embedding) {
    std::vector<RequestId> takers;
    bool is_oldest = true;
    for (Sequence& sequence : queued_) {
        if (sequence.images().lacking().empty()) continue;
        const bool takes = sequence.images().take(embedding);
        if (std::exchange(is_oldest, false)) oldest_was_served_ = takes;
        if (!takes) continue;
        takers.push_back(sequence.id());
        if (sequence.shares_embeddings()) embeddings_.add(embedding->key, embedding, embedding->tokens);
    }
    return takers;
}

bool Scheduler::has_room_for(const Sequence& sequence, const Caches::Hit& hit) const {
    if (limits_.encodes && sequence.prompt_length() > budget_) return false;
    if (sequence.own_states() + hit.unheld_states > caches_.states.available()) return false;

    const uint32_t new_pages = sequence.missing_pages(kHeadroomTokens) - static_cast<uint32_t>(hit.match.pages.size());
    uint32_t pages = new_pages + hit.match.unheld;
    for (const Sequence& other : running_) pages += other.missing_pages(kHeadroomTokens);
    if (pages > caches_.pages.available()) return false;
    if (!caches_.has_window()) return true;

    uint32_t window_pages = std::min(new_pages + hit.unheld_window_pages, caches_.windows.quota);
    for (const Sequence& other : running_) window_pages += other.window_growth(kHeadroomTokens, caches_);
    return window_pages <= caches_.windows.pool.available();
}

Caches::Hit Scheduler::find_start(const Sequence& sequence) const {
    // If its own states are all that there are, it would wait for ever to hold a snapshot too.
    const bool can_resume = !caches_.has_states() || sequence.own_states() < limits_.states;
    const std::span<const Token> reusable = can_resume ? sequence.reusable_tokens() : std::span<const Token>();
    return caches_.find(reusable, sequence.cache_root(), sequence.images().marks());
}

void Scheduler::start(Sequences::iterator sequence, const Caches::Hit& hit) {
    sequence->start(free_slots_.back(), hit, caches_);
    sequence->grow(caches_);
    ++tenures_[sequence->slot()];
    free_slots_.pop_back();
    running_.splice(running_.end(), queued_, sequence);
    if (!sequence->ran_before()) updates_.push_back({.id = sequence->id(), .started_at = hit.position()});
}

Scheduler::PlannedChunk& Scheduler::newest_chunk_of(RequestId id) {
    return *std::ranges::find(steps_.back(), id, [](const PlannedChunk& chunk) { return chunk.sequence->id(); });
}

void Scheduler::keep_draws(RequestId id, uint32_t draws) { newest_chunk_of(id).kept_draws = draws; }

void Scheduler::postpone(RequestId id) {
    PlannedChunk& chunk = newest_chunk_of(id);
    chunk.kept_draws = 0;
    chunk.end =
        chunk.sequence->postpone(chunk.position, caches_);  // so no page is published that will be written again
}

bool Scheduler::resume(RequestId id) {
    const auto sequence = std::ranges::find(running_, id, &Sequence::id);
    if (sequence == running_.end()) return true;  // it has been preempted, and starts afresh
    if (sequence->in_flight()) return false;
    sequence->resume();
    return true;
}

void Scheduler::apply(std::vector<Drawn> results) {
    const std::vector<PlannedChunk>& step = steps_.front();
    size_t expected = 0;
    for (const PlannedChunk& chunk : step) expected += chunk.results();
    if (results.size() != expected) fail("internal error: a step gave {} results, not {}", results.size(), expected);
    std::span<Drawn> rest = results;
    std::ranges::fill(latest_rows_, std::nullopt);
    for (const PlannedChunk& chunk : step) {
        apply_chunk(chunk, rest.first(chunk.results()));
        rest = rest.subspan(chunk.results());
    }
    steps_.pop_front();
    release_ended();
}

void Scheduler::apply_chunk(const PlannedChunk& chunk, std::span<Drawn> results) {
    Sequence& sequence = *chunk.sequence;
    sequence.land();
    if (sequence.ended()) return;
    const auto is_spoilt = [](const Drawn& row) { return row.token < 0; };
    const std::span<const Drawn> draws = results.subspan(chunk.prompt_rows, chunk.kept_draws);
    if (std::ranges::any_of(results.first(chunk.prompt_rows + std::min(chunk.draws, 1U)), is_spoilt)) {
        return fail_sequence(chunk.sequence);
    }

    Update update{.id = sequence.id()};
    std::ranges::move(results.first(chunk.prompt_rows), std::back_inserter(update.prompt_rows));
    const uint32_t computed = draws.empty() ? chunk.end : apply_draws(chunk, draws, update);
    sequence.advance(computed, caches_);
    if (sequence.is_embedded_by(computed)) update.finish = Finish::kLength;
    if (update.finish) end(chunk.sequence);
    if (update.drawn || !update.prompt_rows.empty()) updates_.push_back(std::move(update));
}

/// Accepts the draws that hold, and leaves the last of them in `update`. Returns the end of the rows that count. A row
/// of a draft whose logits are not finite is left to the next step, where it comes first.
uint32_t Scheduler::apply_draws(const PlannedChunk& chunk, std::span<const Drawn> draws, Update& update) {
    Sequence& sequence = *chunk.sequence;
    const std::span<const Token> draft = sequence.draft();
    uint32_t row = 0;
    for (;; ++row) {
        update.drawn = sequence.token_from(draws[row]);
        update.finish = sequence.accept(update.drawn->token);
        if (update.finish || row + 1 == draws.size() || draws[row].token != draft[row] || draws[row + 1].token < 0)
            break;
        updates_.push_back(std::exchange(update, {.id = sequence.id()}));
    }
    latest_rows_[sequence.slot()] = chunk.first_draw + row;
    if (draft.empty()) return chunk.end;
    // What follows the sequence's end was neither right nor wrong.
    update.draft = {.drafted = update.finish ? row : chunk.draws - 1,
                    .accepted = row,
                    .lacked_mask = row + 1 == draws.size() && row < draft.size() && draws[row].token == draft[row]};
    return sequence.settle_draft(row + 1, caches_);
}

/// Any of its pages and snapshots may hold the cause, which must not reach later requests.
void Scheduler::fail_sequence(Sequences::iterator sequence) {
    sequence->withdraw(caches_);
    end(sequence);
    updates_.push_back({.id = sequence->id(), .finish = Finish::kError});
}

void Scheduler::end(Sequences::iterator sequence) {
    sequence->end();
    ended_.splice(ended_.end(), running_, sequence);
}

void Scheduler::release(Sequence& sequence) {
    sequence.release(caches_);
    free_slots_.push_back(sequence.slot());
}

void Scheduler::release_ended() {
    for (Sequence& sequence : ended_) {
        if (!sequence.in_flight()) release(sequence);
    }
    ended_.remove_if([](const Sequence& sequence) { return !sequence.in_flight(); });
}

std::vector<Update> Scheduler::take_updates() { return std::exchange(updates_, {}); }

void Scheduler::audit() const {
    Caches::Holds holds;
    std::vector<uint32_t> slots = free_slots_;
    for (const Sequences* sequences : {&running_, &ended_}) {
        for (const Sequence& sequence : *sequences) {
            sequence.list_holds(holds);
            slots.push_back(sequence.slot());
        }
    }
    caches_.audit(holds);
    std::ranges::sort(slots);
    if (slots.size() != limits_.sequences || std::ranges::adjacent_find(slots) != slots.end()) {
        fail("internal error: the free and the taken slots do not add up");
    }
}

}  // namespace vkserve::schedule
