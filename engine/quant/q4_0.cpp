#include "engine/quant/planes.h"

namespace vkserve {
namespace quant {
namespace {

void decode(const std::byte* blocks, std::span<float> values) {
    for_each_group<BlockQ4>(blocks, values, [](const BlockQ4& block, uint32_t, float* out) {
        scale_codes(split_nibbles(block.nibbles), block.scale.value(), 8, out);
    });
}

// Planes: nibbles, scale.
float repack(const std::byte* rows, uint32_t row_count, uint32_t columns, std::byte* tile) {
    const size_t groups = columns / kBlockColumns;
    const Plane<Words<4>> nibbles(tile, groups);
    const Plane<Half> scales(tile, groups);
    LargestHalf largest;
    for_each_block<BlockQ4>(rows, row_count, groups, [&](const BlockQ4& block, size_t index, uint32_t row) {
        nibbles.put(index, row, nibbles_entry(split_nibbles(block.nibbles)));
        scales.put(index, row, block.scale);
        largest.add(block.scale.bits());
    });
    return 8 * largest.value();
}

}  // namespace
}  // namespace quant

constinit const Format formats::q4_0{
    "Q4_0", 2, 32, sizeof(quant::BlockQ4), quant::decode, quant::repack, quant::set_scale<quant::BlockQ4>};

}  // namespace vkserve
