// Attention over a cache of halves.

#include <fmt/format.h>

#include <bit>
#include <numeric>

#include "bench/sweeps/sweeps.h"
#include "engine/base/integers.h"

namespace vkserve::gpu::sweeps {
namespace {

/// Named subgroups/workgroups.
std::vector<Variant> decode_variants(const Executor& executor, ops::Heads heads) {
    const vk::Snapshot& device = executor.snapshot();
    std::vector<Variant> variants;
    for (const uint32_t subgroups : {2U, 4U, 8U}) {
        for (const uint32_t halves : {1U, 2U, 4U, 8U}) {
            const DecodeTiling tiling{subgroups, ceil_div(halves * device.cores, 2U)};
            const uint32_t bytes = shared_bytes(executor.ladder().decode_attention.value(), heads, tiling);
            if (bytes > device.limits.shared_bytes) continue;
            variants.push_back({fmt::format("{}/{}", subgroups, tiling.workgroups), {.decode = tiling}});
        }
    }
    return variants;
}

/// Named subgroups/keys/workgroups.
std::vector<Variant> attention_variants(const Executor& executor, ops::Heads heads) {
    const vk::Snapshot& device = executor.snapshot();
    std::vector<Variant> variants;
    for (const uint32_t subgroups : {2U, 4U}) {
        for (const uint32_t keys : {32U, 48U, 64U}) {
            for (const uint32_t each : {1U, 2U, 4U}) {
                const AttentionTiling tiling{subgroups, keys, each * device.cores};
                const uint32_t bytes = shared_bytes(executor.ladder().matrix_attention.value(), heads.size, tiling);
                if (bytes > device.limits.shared_bytes) continue;
                variants.push_back(
                    {fmt::format("{}/{}/{}", subgroups, keys, tiling.workgroups), {.attention = tiling}});
            }
        }
    }
    return variants;
}

/// Named subgroups/split/heads/sharers/positions/workgroups.
std::vector<Variant> subgroup_variants(const vk::Snapshot& device, const ops::Attention& op) {
    const ops::Heads heads = op.heads;
    const SubgroupAttentionTiling usual = subgroup_attention_tiling(device, op).value();
    const uint32_t most_sharers = std::min(std::bit_ceil(heads.size / 8), device.features.subgroup_size);
    std::vector<Variant> variants;
    for (const uint32_t subgroups : {4U, 8U}) {
        for (const auto& [own, positions] : {std::pair(1U, 2U), {1, 4}, {1, 8}, {2, 2}, {2, 4}}) {
            for (const uint32_t each : {1U, 2U, 4U}) {
                const SubgroupAttentionTiling t{subgroups,   usual.split == 1 ? 1 : subgroups,
                                                usual.heads, std::max(most_sharers / own, 1U),
                                                positions,   each * device.cores};
                if (shared_bytes(heads.size, t) > device.limits.shared_bytes || (usual.split == 1 && each != 2))
                    continue;
                variants.push_back(
                    {fmt::format("{}/{}/{}/{}/{}/{}", subgroups, t.split, t.heads, t.sharers, positions, t.workgroups),
                     {.subgroup_attention = t}});
            }
        }
    }
    return variants;
}

std::vector<Variant> variants_for(const Executor& executor, const ops::Attention& op) {
    if (!executor.ladder().matrix_attention) return subgroup_variants(executor.snapshot(), op);
    return op.max_run == 1 ? decode_variants(executor, op.heads) : attention_variants(executor, op.heads);
}

}  // namespace

void sweep_attention(Executor& executor, uint32_t sequences, uint32_t rows, uint32_t depth, ops::Heads heads) {
    const uint32_t pages = ceil_div(depth + rows, kPageTokens);
    std::vector<uint32_t> page_lists(sequences * pages);
    std::iota(page_lists.begin(), page_lists.end(), 0);
    std::vector<ops::RowPlace> places;
    std::vector<ops::RowRun> runs;
    for (uint32_t sequence = 0; sequence < sequences; ++sequence) {
        runs.push_back({sequence * rows, rows});
        for (uint32_t row = 0; row < rows; ++row) places.push_back({depth + row, sequence * pages});
    }
    const uint64_t query_bytes = places.size() * heads.query * heads.size * 4;
    ops::Attention op{.heads = heads,
                      .queries = upload(executor, noise(query_bytes)),
                      .cache = {.places = upload(executor, places), .page_lists = upload(executor, page_lists)},
                      .runs = upload(executor, runs),
                      .out = executor.allocate(query_bytes),
                      .rows = sequences * rows,
                      .run_count = sequences,
                      .max_run = rows,
                      .max_context = std::bit_ceil(depth + rows)};
    const auto cells = noise(page_lists.size() * kPageTokens * heads.kv * heads.size * 2);
    std::vector<ops::Op> ops;
    while (ops.size() * 2 * cells.size() < kRotatedBytes && ops.size() < 128) {
        op.cache.keys = upload(executor, cells);
        op.cache.values = upload(executor, cells);
        ops.emplace_back(op);
    }
    race(executor, fmt::format("{}x{} at {}", sequences, rows, depth), ops, variants_for(executor, op));
}

}  // namespace vkserve::gpu::sweeps
