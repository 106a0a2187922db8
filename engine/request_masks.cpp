#include "engine/request_masks.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace vkserve {

void RequestMasks::add(RequestId id, std::shared_ptr<Constraint> constraint) {
    if (constraint) entries_.emplace(id, Entry{std::move(constraint)});
}

std::string RequestMasks::note(const schedule::Update& update) {
    const auto found = entries_.find(update.id);
    if (found == entries_.end()) return {};
    Entry& entry = found->second;
    if (update.finish) {
        std::string cause = update.finish == Finish::kConstraintFailed ? entry.job->error.value_or("") : "";
        entries_.erase(found);
        return cause;
    }
    if (!entry.unseen && (update.started_at || update.drawn)) entry.unseen.emplace();
    if (entry.unseen && update.drawn) entry.unseen->push_back(update.drawn->token);
    return {};
}

void RequestMasks::seek() {
    const std::vector<schedule::MaskedChunk>& chunks = scheduler_.awaited_masks();
    for (auto& [id, entry] : entries_) {
        if (!entry.unseen) continue;
        const auto chunk = std::ranges::find(chunks, id, &schedule::MaskedChunk::id);
        entry.job = workers_.start(entry.constraint, *std::move(entry.unseen),
                                   chunk != chunks.end() ? chunk->draft : std::vector<Token>());
        entry.unseen.reset();
    }
}

void RequestMasks::heed() {
    for (auto& [id, entry] : entries_) {
        if (!entry.job || !entry.job->done) continue;
        if (entry.job->error) {
            scheduler_.cancel(id, Finish::kConstraintFailed);
        } else if (entry.postponed) {
            entry.postponed = !scheduler_.resume(id);
        }
    }
}

bool RequestMasks::any_postponed() const {
    return std::ranges::any_of(entries_, [](const auto& each) { return each.second.postponed; });
}

bool RequestMasks::are_ready() const {
    return std::ranges::all_of(scheduler_.awaited_masks(), [this](const schedule::MaskedChunk& chunk) {
        const auto found = entries_.find(chunk.id);
        return found == entries_.end() || found->second.job->done;
    });
}

std::vector<TokenMask> RequestMasks::take() {
    std::vector<TokenMask> masks;
    for (const schedule::MaskedChunk& chunk : scheduler_.awaited_masks()) {
        const size_t end = masks.size() + chunk.draws();
        std::ranges::copy(take_for(chunk), std::back_inserter(masks));
        masks.resize(end);
    }
    scheduler_.note_masks_given();
    return masks;
}

/// Those that are ready for the chunk's first draws. The scheduler is told to drop the other draws.
std::span<const TokenMask> RequestMasks::take_for(const schedule::MaskedChunk& chunk) {
    const auto found = entries_.find(chunk.id);
    if (found == entries_.end()) return {};
    Entry& entry = found->second;
    entry.postponed = !entry.job->done || entry.job->error;
    if (entry.postponed) {
        scheduler_.postpone(chunk.id);
        return {};
    }
    const std::span<const TokenMask> masks = entry.job->masks_for(chunk.draft);
    scheduler_.keep_draws(chunk.id, static_cast<uint32_t>(masks.size()));
    return masks;
}

}  // namespace vkserve
