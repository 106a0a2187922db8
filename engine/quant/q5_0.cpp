#include "engine/quant/planes.h"

namespace vkserve {
namespace quant {
namespace {

inline Codes codes_of(const BlockQ5& block) {
    return join(split_nibbles(block.nibbles), spread_bits(block.fifth_bits));
}

void decode(const std::byte* blocks, std::span<float> values) {
    for_each_group<BlockQ5>(blocks, values, [](const BlockQ5& block, uint32_t, float* out) {
        scale_codes(codes_of(block), block.scale.value(), 16, out);
    });
}

// Planes: nibbles; bits, the fifth; scale.
float repack(const std::byte* rows, uint32_t row_count, uint32_t columns, std::byte* tile) {
    const size_t groups = columns / kBlockColumns;
    const Plane<Words<4>> nibbles(tile, groups);
    const Plane<Words<1>> fifth_bits(tile, groups);
    const Plane<Half> scales(tile, groups);
    LargestHalf largest;
    for_each_block<BlockQ5>(rows, row_count, groups, [&](const BlockQ5& block, size_t index, uint32_t row) {
        const Codes codes = codes_of(block);
        nibbles.put(index, row, nibbles_entry(codes));
        fifth_bits.put(index, row, fifth_bits_entry(codes));
        scales.put(index, row, block.scale);
        largest.add(block.scale.bits());
    });
    return 16 * largest.value();
}

}  // namespace
}  // namespace quant

constinit const Format formats::q5_0{
    "Q5_0", 6, 32, sizeof(quant::BlockQ5), quant::decode, quant::repack, quant::set_scale<quant::BlockQ5>};

}  // namespace vkserve
