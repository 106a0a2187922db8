#include "engine/schedule/caches.h"

#include <unordered_set>

#include "engine/base/integers.h"
#include "engine/schedule/recurrent_states.h"

namespace vkserve::schedule {
namespace {

WindowCache window_cache_for(const Runner::Limits& limits) {
    // A window straddles one page more than it fills. An encoder's prompt needs all its pages at once.
    const uint32_t quota = limits.encodes ? limits.window_pages : ceil_div(limits.window, kPageTokens) + 1;
    // A page in the middle of a sequence is seldom wanted again, so it always goes before one at a checkpoint.
    return {limits.window, quota, SidePool(limits.window > 0 ? limits.window_pages : 0, UINT32_MAX)};
}

}  // namespace

Caches::Caches(const Runner::Limits& limits)
    : pages(limits.pages), windows(window_cache_for(limits)), states(limits.states, RecurrentStates::kLastingLead) {
    if (has_window() || has_states()) pages.on_loss([this](uint64_t serial) { withdraw_beside(serial); });
}

uint32_t Caches::resumable(std::span<const uint32_t> cached) const {
    uint32_t longest = 0;
    uint32_t unbroken_from = 0;  // the pages from here on have their window pages
    for (uint32_t count = 1; count <= cached.size(); ++count) {
        const uint64_t serial = pages.serial_of(cached[count - 1]);
        if (has_window()) {
            if (windows.pool.find(serial) == SidePool::kNone) unbroken_from = count;
            if (windows.first_seen(count * kPageTokens) < unbroken_from) continue;
        }
        if (!has_states() || states.find(serial) != SidePool::kNone) longest = count;
    }
    return longest;
}

Caches::Hit Caches::find(std::span<const Token> tokens, Prefix root, const PageMarks& marks) const {
    Hit hit{.match = pages.find(tokens, root, marks)};
    hit.found = hit.position();
    if (!has_window() && !has_states()) return hit;

    const uint32_t position = resumable(hit.match.pages) * kPageTokens;
    if (position < hit.found) hit.match = pages.find(tokens.first(position), root, marks);
    if (has_window()) {
        for (const uint32_t page : std::span(hit.match.pages).subspan(windows.first_seen(position))) {
            if (!windows.pool.is_held(windows.pool.find(pages.serial_of(page)))) ++hit.unheld_window_pages;
        }
    }
    if (has_states() && position > 0 && !states.is_held(states.find(hit.match.prefix.serial))) hit.unheld_states = 1;
    return hit;
}

void Caches::withdraw_beside(uint64_t serial) {
    windows.pool.withdraw(serial);
    states.withdraw(serial);
}

void Caches::audit(const Holds& holds) const {
    pages.audit(holds.pages);
    if (!has_window() && !has_states()) return;
    const std::unordered_set<uint64_t> serials = pages.published_serials();
    windows.pool.audit(holds.window_pages, serials);
    states.audit(holds.states, serials);
}

}  // namespace vkserve::schedule
