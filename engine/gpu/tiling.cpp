#include "engine/gpu/tiling.h"

#include <algorithm>
#include <bit>

#include "engine/quant/tiles.h"

namespace vkserve::gpu {
namespace {

uint32_t most_subgroups(const vk::Snapshot& device) { return device.limits.threads / device.features.subgroup_size; }

}  // namespace

OneRowTiling one_row_tiling(const vk::Snapshot& device, const ProductSize& size) {
    const uint32_t lanes = device.features.subgroup_size;
    const uint32_t steps = ceil_div(size.columns, kBlockColumns * lanes / kTileRows);  // for a subgroup alone
    const uint32_t most = std::min(most_subgroups(device), 16U);
    return {.subgroups = ceil_div(steps, ceil_div(steps, most)), .tiles = 2, .rounds = 1};
}

MatrixTiling matrix_tiling(const vk::Snapshot& device, const Ladder& ladder, const ProductSize& size) {
    const uint32_t tokens = std::bit_ceil(size.tokens);
    MatrixTiling tiling{.shape = 0, .subgroups = 8, .split = 8, .a_tiles = 2, .b_tiles = 1};
    if (tokens >= 32) tiling.b_tiles = 2;
    if (tokens >= 64) tiling = {.shape = 0, .subgroups = 4, .split = 4, .a_tiles = 2, .b_tiles = 4};
    if (tokens >= 256) tiling.split = 1;
    // A software driver compiles unrolled products very slowly, and gains nothing from them.
    if (device.kind == vk::DeviceKind::kSoftware) tiling = {0, 4, 2, size.gated ? 2U : 1U, 1};
    const vk::MatrixShape shape = ladder.matrix_products[tiling.shape].shape;
    while (tiling.subgroups > most_subgroups(device) || shared_bytes(shape, tiling) > device.limits.shared_bytes) {
        tiling.subgroups /= 2;
    }
    tiling.split = std::min(tiling.split, tiling.subgroups);
    return tiling;
}

std::optional<AttentionTiling> attention_tiling(const vk::Snapshot& device, vk::MatrixShape shape, ops::Heads heads,
                                                uint32_t max_run) {
    AttentionTiling tiling{.subgroups = 4, .keys = 32, .workgroups = max_run == 1 ? 512U : 256U};
    if (heads.size % 16 != 0 || tiling.keys % (8 * device.features.subgroup_size / shape.m) != 0) return std::nullopt;
    for (; tiling.subgroups > 0; tiling.subgroups /= 2) {
        const bool fits = shared_bytes(shape, heads.size, tiling) <= device.limits.shared_bytes;
        if (fits && tiling.subgroups <= most_subgroups(device)) return tiling;
    }
    return std::nullopt;
}

uint32_t shared_bytes(vk::MatrixShape shape, const MatrixTiling& tiling) {
    return tiling.subgroups * shape.n * (tiling.a_tiles * shape.m + 4) * 4;
}

uint32_t shared_bytes(vk::MatrixShape shape, uint32_t head_size, const AttentionTiling& tiling) {
    const uint32_t staged = 2 * tiling.keys * (2 * head_size + 16);
    return staged + tiling.subgroups * shape.m * ((4 * tiling.keys + 16) + (2 * tiling.keys + 16) + 4);
}

}  // namespace vkserve::gpu
