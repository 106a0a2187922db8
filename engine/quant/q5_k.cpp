#include "engine/quant/planes.h"

namespace vkserve {
namespace quant {
namespace {

inline Codes codes_of(const BlockQ5K& block, uint32_t group) {
    return join(bit_field(block.nibbles[group / 2], group % 2 * 4, 4), bit_field(block.fifth_bits, group, 1));
}

void decode(const std::byte* blocks, std::span<float> values) {
    for_each_group<BlockQ5K, kGroupsPerKBlock>(blocks, values, [](const BlockQ5K& block, uint32_t group, float* out) {
        scale_k_codes(codes_of(block, group), block.scales, group, out);
    });
}

// Planes: nibbles; bits, the fifth; K scales.
float repack(const std::byte* rows, uint32_t row_count, uint32_t columns, std::byte* tile) {
    const size_t groups = columns / kBlockColumns;
    const size_t blocks = groups / kGroupsPerKBlock;
    const Plane<Words<4>> nibbles(tile, groups);
    const Plane<Words<1>> fifth_bits(tile, groups);
    const SuperPlane<Words<4>> scales(tile, blocks);
    KBound bound;
    for_each_block<BlockQ5K>(rows, row_count, blocks, [&](const BlockQ5K& block, size_t index, uint32_t row) {
#pragma GCC unroll 8
        for (uint32_t j = 0; j < kGroupsPerKBlock; ++j) {
            const Codes codes = codes_of(block, j);
            nibbles.put(index * kGroupsPerKBlock + j, row, nibbles_entry(codes));
            fifth_bits.put(index * kGroupsPerKBlock + j, row, fifth_bits_entry(codes));
        }
        scales.put(index, row, k_scales_entry(block.scales));
        bound.add(block.scales);
    });
    return bound.value(31);
}

}  // namespace
}  // namespace quant

constinit const Format formats::q5_k{
    "Q5_K", 13, 256, sizeof(quant::BlockQ5K), quant::decode, quant::repack, quant::set_k_scales<quant::BlockQ5K, 15>};

}  // namespace vkserve
