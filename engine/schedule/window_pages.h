#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/base/token.h"
#include "engine/schedule/checkpoints.h"
#include "engine/schedule/side_pool.h"

namespace vkserve::schedule {

/// The cache of the layers with a sliding window.
struct WindowCache {
    uint32_t window;  // in positions; 0: there are no such layers
    uint32_t quota;   // the most pages that a sequence needs to go on; it holds more only for a chunk of its prompt
    SidePool pool;

    /// The first of a sequence's pages that the row at `position` sees.
    [[nodiscard]] uint32_t first_seen(uint32_t position) const {
        return position < window ? 0 : (position - window + 1) / kPageTokens;
    }
};

/// One sequence's pages in a WindowCache. Below, `serials` has the Prefix::serial of each of its published pages.
class WindowPages {
public:
    /// From the sequence's start. The entries before held() are within the pool, and mean nothing.
    [[nodiscard]] std::span<const uint32_t> table() const { return table_; }
    [[nodiscard]] std::span<const uint32_t> held() const { return table().subspan(first_held_); }

    /// The pages it lacks for the first `positions`.
    [[nodiscard]] uint32_t missing(uint32_t positions) const;
    /// How many more it will hold on its way there, given that others leave the window.
    [[nodiscard]] uint32_t growth(uint32_t positions, const WindowCache& cache) const;
    /// The positions that it would have pages for with all the available ones.
    [[nodiscard]] uint64_t reach(const WindowCache& cache) const {
        return (uint64_t{cache.pool.available()} + table_.size()) * kPageTokens;
    }

    /// Holds the cached pages that the first row after `serials` sees.
    void start(std::span<const uint64_t> serials, Checkpoints checkpoints, WindowCache& cache);

    /// Takes missing(positions) from the pool.
    void grow(uint32_t positions, WindowCache& cache);

    /// Publishes the pages that are new in `serials`, and gives back those that have left the window at the last page
    /// boundary up to `computed`. So wherever it stops, a later request can resume at that boundary.
    void advance(uint32_t computed, std::span<const uint64_t> serials, WindowCache& cache);

    /// Gives back all. Those before its checkpoints will be evicted last, and before them the latest window.
    void release(std::span<const uint64_t> serials, WindowCache& cache);

private:
    [[nodiscard]] bool precedes_checkpoint(uint32_t page, const WindowCache& cache) const;

    std::vector<uint32_t> table_;
    uint32_t first_held_ = 0;
    uint32_t published_ = 0;
    Checkpoints checkpoints_;
};

}  // namespace vkserve::schedule
