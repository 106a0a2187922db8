#include "engine/schedule/window_pages.h"

#include <algorithm>

#include "engine/base/integers.h"

namespace vkserve::schedule {

uint32_t WindowPages::missing(uint32_t positions) const {
    const uint32_t pages = ceil_div(positions, kPageTokens);
    return pages - std::min(pages, static_cast<uint32_t>(table_.size()));
}

uint32_t WindowPages::growth(uint32_t positions, const WindowCache& cache) const {
    return std::min(missing(positions), cache.quota - std::min(cache.quota, static_cast<uint32_t>(held().size())));
}

void WindowPages::start(std::span<const uint64_t> serials, Checkpoints checkpoints, WindowCache& cache) {
    checkpoints_ = checkpoints;
    published_ = static_cast<uint32_t>(serials.size());
    first_held_ = cache.first_seen(published_ * kPageTokens);
    table_.assign(first_held_, 0);
    for (const uint64_t serial : serials.subspan(first_held_)) {
        table_.push_back(cache.pool.find(serial));
        cache.pool.hold(table_.back());
    }
}

void WindowPages::grow(uint32_t positions, WindowCache& cache) {
    for (uint32_t count = missing(positions); count > 0; --count) table_.push_back(cache.pool.allocate());
}

bool WindowPages::precedes_checkpoint(uint32_t page, const WindowCache& cache) const {
    const auto precedes = [&](uint32_t position) {
        return cache.first_seen(position) <= page && page < position / kPageTokens;
    };
    return precedes(checkpoints_.fork) || precedes(checkpoints_.turn);
}

void WindowPages::advance(uint32_t computed, std::span<const uint64_t> serials, WindowCache& cache) {
    for (; published_ < serials.size(); ++published_) {
        cache.pool.publish(table_[published_], serials[published_]);
        if (precedes_checkpoint(published_, cache)) cache.pool.keep(serials[published_]);
    }
    const uint32_t first_needed = cache.first_seen(computed / kPageTokens * kPageTokens);
    for (; first_held_ < first_needed; ++first_held_) cache.pool.release(table_[first_held_]);
}

void WindowPages::release(std::span<const uint64_t> serials, WindowCache& cache) {
    for (const uint32_t page : held()) cache.pool.release(page);
    // From the tail on, as in the PagePool: what is left after an eviction still serves a shorter prefix.
    for (uint32_t page = published_; page-- > 0;) {
        if (page >= first_held_ || precedes_checkpoint(page, cache)) cache.pool.keep(serials[page]);
    }
    *this = {};
}

}  // namespace vkserve::schedule
