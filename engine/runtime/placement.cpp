#include "engine/runtime/placement.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/quant/tiles.h"

namespace vkserve::runtime {

std::vector<uint32_t> deal_layers(uint32_t count, std::span<const float> proportions) {
    const std::vector<RowShare> shares = deal_rows(proportions);
    std::vector<uint32_t> counts(shares.size());
    size_t gpu = 0;
    for (uint32_t n = 0; n < count; ++n) {
        // In single precision, 0.1 + 0.2 of a whole ends exactly where 3 of 10 layers do.
        while (static_cast<float>(n) / static_cast<float>(count) >= static_cast<float>(shares[gpu].end)) ++gpu;
        ++counts[gpu];
    }
    return counts;
}

Placement place(uint32_t layers, std::span<const uint32_t> counts, uint32_t first_joined) {
    uint32_t next = 0;
    uint32_t dealt = 0;
    const auto take = [&](uint32_t count) {
        dealt += count;
        const uint32_t end = dealt > first_joined ? std::max(dealt, layers) : dealt;
        if (end == next) return Part{};
        const Part part{
            .embeddings = next == 0, .first_layer = next, .layers = std::min(end, layers) - next, .head = end > layers};
        next = end;
        return part;
    };
    Placement placement{.cpu = take(layers + 1 - std::accumulate(counts.begin(), counts.end(), 0U))};
    for (const uint32_t count : counts) placement.gpus.push_back(take(count));
    return placement;
}

RowRange RowShare::of(uint32_t rows) const {
    constexpr uint32_t kWideTile = 64;  // rows that the matrix kernels take at once
    const uint32_t unit = rows >= 32 * kWideTile ? kWideTile : kTileRows;
    const auto row_at = [&](double fraction) {
        return fraction >= 1 ? rows : std::min(rows, static_cast<uint32_t>(std::lround(fraction * rows / unit)) * unit);
    };
    return {row_at(begin), row_at(end) - row_at(begin)};
}

// The last sum is the total to the bit, so the last share that is not empty ends at exactly 1.
std::vector<RowShare> deal_rows(std::span<const float> proportions) {
    const double total = std::accumulate(proportions.begin(), proportions.end(), 0.0);
    std::vector<RowShare> shares;
    double sum = 0;
    for (const float proportion : proportions) {
        shares.push_back({sum / total, (sum + proportion) / total});
        sum += proportion;
    }
    return shares;
}

}  // namespace vkserve::runtime
