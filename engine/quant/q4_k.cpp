#include "engine/quant/planes.h"

namespace vkserve {
namespace quant {
namespace {

inline Codes codes_of(const BlockQ4K& block, uint32_t group) {
    return bit_field(block.nibbles[group / 2], group % 2 * 4, 4);
}

void decode(const std::byte* blocks, std::span<float> values) {
    for_each_group<BlockQ4K, kGroupsPerKBlock>(blocks, values, [](const BlockQ4K& block, uint32_t group, float* out) {
        scale_k_codes(codes_of(block, group), block.scales, group, out);
    });
}

// Planes: nibbles, K scales.
float repack(const std::byte* rows, uint32_t row_count, uint32_t columns, std::byte* tile) {
    const size_t groups = columns / kBlockColumns;
    const size_t blocks = groups / kGroupsPerKBlock;
    const Plane<Words<4>> nibbles(tile, groups);
    const SuperPlane<Words<4>> scales(tile, blocks);
    KBound bound;
    for_each_block<BlockQ4K>(rows, row_count, blocks, [&](const BlockQ4K& block, size_t index, uint32_t row) {
#pragma GCC unroll 8
        for (uint32_t j = 0; j < kGroupsPerKBlock; ++j) {
            nibbles.put(index * kGroupsPerKBlock + j, row, nibbles_entry(codes_of(block, j)));
        }
        scales.put(index, row, k_scales_entry(block.scales));
        bound.add(block.scales);
    });
    return bound.value(15);
}

}  // namespace
}  // namespace quant

constinit const Format formats::q4_k{
    "Q4_K", 12, 256, sizeof(quant::BlockQ4K), quant::decode, quant::repack, quant::set_k_scales<quant::BlockQ4K, 7>};

}  // namespace vkserve
