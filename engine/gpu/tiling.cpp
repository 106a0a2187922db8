#include "engine/gpu/tiling.h"

#include <algorithm>
#include <bit>

#include "engine/quant/tiles.h"

namespace vkserve::gpu {
namespace {

uint32_t most_subgroups(const vk::Snapshot& device) { return device.limits.threads / device.features.subgroup_size; }

/// A software driver compiles slowly and gains nothing from large tiles, so it gets one small tiling for all sizes.
bool is_software(const vk::Snapshot& device) { return device.kind == vk::DeviceKind::kSoftware; }

}  // namespace

// The thresholds below are from sweeps on an H100. They aim to give every core enough subgroups to hide the wait for
// memory: a matrix with few rows gets there by sharing each row's columns among more of them.

uint32_t tiling_tokens(uint32_t tokens) { return tokens <= 32 ? std::bit_ceil(tokens) : round_up(tokens, tokens <= 64 ? 16U : 64U); }

OneRowTiling one_row_tiling(const vk::Snapshot& device, const ProductSize& size) {
    const uint32_t rows = size.weight_rows();
    const uint32_t columns_at_once = kBlockColumns * device.features.subgroup_size / kTileRows;
    const uint32_t steps = ceil_div(size.columns, columns_at_once);  // for a subgroup alone
    const uint32_t wanted = rows > 16384 ? 4 : (rows > 4096 ? 8 : 16);
    const uint32_t steps_each = ceil_div(steps, std::min(wanted, most_subgroups(device)));
    OneRowTiling tiling{.subgroups = ceil_div(steps, steps_each), .tiles = 2, .rounds = 1};
    if (!size.format->quantized() || is_software(device)) return tiling;  // a block of floats fills the registers
    if (rows > 16384) {
        tiling.tiles = 4;
    } else {
        tiling.rounds = ceil_div(steps_each, ceil_div(steps_each, 4));
    }
    return tiling;
}

MatrixTiling matrix_tiling(const vk::Snapshot& device, const Ladder& ladder, const ProductSize& size) {
    if (is_software(device)) return {.subgroups = 4, .split = 2, .a_tiles = size.gated ? 2U : 1U, .b_tiles = 1};

    const uint32_t tokens = std::bit_ceil(size.tokens);
    const auto narrowest = static_cast<uint32_t>(ladder.matrix_products.size()) - 1;
    MatrixTiling tiling{.shape = tokens <= ladder.matrix_products[narrowest].shape.n ? narrowest : 0};
    const Fragments& fragments = ladder.matrix_products[tiling.shape];
    const vk::MatrixShape shape = fragments.shape;
    tiling.a_tiles = tokens <= 8 && !size.gated ? 1 : 2;
    tiling.b_tiles = std::clamp(tokens / shape.n, 1U, 4U);

    const bool small_batch = tokens <= 32;
    const uint32_t unsplit =
        ceil_div(size.weight_rows(), tiling.a_tiles * shape.m) * ceil_div(tokens, tiling.b_tiles * shape.n);
    const uint32_t wanted = tokens <= 8 ? 4096 : (small_batch ? 2048 : 1024);
    const uint32_t steps = ceil_div(size.columns, fragments.slots() * kBlockColumns);
    tiling.split = std::bit_floor(std::clamp(wanted / unsplit, 1U, std::min(steps, small_batch ? 16U : 8U)));
    tiling.subgroups = std::max(tiling.split, small_batch ? 8U : 4U);
    while (tiling.subgroups > most_subgroups(device) || shared_bytes(fragments, tiling) > device.limits.shared_bytes) {
        tiling.subgroups /= 2;
    }
    tiling.split = std::min(tiling.split, tiling.subgroups);
    return tiling;
}

std::optional<AttentionTiling> attention_tiling(const vk::Snapshot& device, vk::MatrixShape shape, ops::Heads heads) {
    AttentionTiling tiling{.subgroups = 4, .keys = 32, .workgroups = 2 * device.cores};
    if (is_software(device)) tiling = {.subgroups = 4, .keys = 16, .workgroups = 32};
    if (heads.size % 16 != 0 || tiling.keys % (8 * device.features.subgroup_size / shape.m) != 0) return std::nullopt;
    for (; tiling.subgroups > 0; tiling.subgroups /= 2) {
        const bool fits = shared_bytes(shape, heads.size, tiling) <= device.limits.shared_bytes;
        if (fits && tiling.subgroups <= most_subgroups(device)) return tiling;
    }
    return std::nullopt;
}

std::optional<DecodeTiling> decode_tiling(const vk::Snapshot& device, vk::MatrixShape shape, ops::Heads heads,
                                          uint32_t rows) {
    if (heads.size % 16 != 0 || device.features.subgroup_size > 8 * shape.n) return std::nullopt;
    const bool few = std::bit_ceil(rows) * heads.kv <= device.cores;
    DecodeTiling tiling{.subgroups = few ? 8U : 4U, .workgroups = (few ? 1 : 3) * device.cores};
    if (is_software(device)) tiling = {.subgroups = 2, .workgroups = 32};
    for (; tiling.subgroups > 0; tiling.subgroups /= 2) {
        const bool fits = shared_bytes(shape, heads, tiling) <= device.limits.shared_bytes;
        if (fits && tiling.subgroups <= most_subgroups(device)) return tiling;
    }
    return std::nullopt;
}

uint32_t shared_bytes(vk::MatrixShape shape, ops::Heads heads, const DecodeTiling& tiling) {
    const uint32_t slab = shape.n > 8 ? shape.n * (4 * heads.size + 16) : kPageTokens * (2 * heads.size + 16);
    const uint32_t scores = shape.n * ((4 * kPageTokens + 16) + (2 * kPageTokens + 16) + 8);
    const uint32_t queries = std::min(heads.query / heads.kv, shape.n);
    return tiling.subgroups * (slab + scores) + (queries + 1) * heads.size * 4 + 16;
}

uint32_t shared_bytes(const Fragments& fragments, const MatrixTiling& tiling) {
    const vk::MatrixShape shape = fragments.shape;
    const uint32_t slabs = tiling.subgroups * shape.n * (tiling.a_tiles * shape.m + 4) * 4;
    const uint32_t panel = tiling.b_tiles * shape.n * fragments.slots() * kBlockColumns * 2;
    return std::max(slabs, tiling.staged ? panel * (panel <= 16384 ? 2 : 1) : 0);
}

uint32_t shared_bytes(vk::MatrixShape shape, uint32_t head_size, const AttentionTiling& tiling) {
    const uint32_t staged = 2 * tiling.keys * (2 * head_size + 16);
    return staged + tiling.subgroups * shape.m * ((4 * tiling.keys + 16) + (2 * tiling.keys + 16) + 4);
}

}  // namespace vkserve::gpu
