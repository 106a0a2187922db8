#include "engine/quant/planes.h"

namespace vkserve {
namespace quant {
namespace {

inline Codes codes_of(const BlockQ6K& block, uint32_t group) {
    return join(bit_field(block.nibbles[group / 4 * 2 + group % 2], group / 2 % 2 * 4, 4),
                bit_field(block.top_pairs[group / 4], group % 4 * 2, 2));
}

void decode(const std::byte* blocks, std::span<float> values) {
    for_each_group<BlockQ6K, kGroupsPerKBlock>(blocks, values, [](const BlockQ6K& block, size_t group, float* out) {
        const auto scale = [&](size_t half) {
            return block.d.value() * static_cast<float>(block.scales[2 * group + half]);
        };
        scale_halves(codes_of(block, group), {scale(0), scale(1)}, 32, out);
    });
}

// Planes: nibbles; pairs, the top; the signed scales of the two halves, 2 B; super-scale.
float repack(const std::byte* rows, uint32_t row_count, uint32_t columns, std::byte* tile) {
    const size_t groups = columns / kBlockColumns;
    const size_t blocks = groups / kGroupsPerKBlock;
    const Plane<Words<4>> nibbles(tile, groups);
    const Plane<Words<2>> top_pairs(tile, groups);
    const Plane<Bytes<2>> sub_scales(tile, groups);
    const SuperPlane<Half> super_scales(tile, blocks);
    LargestHalf largest;
    for_each_block<BlockQ6K>(rows, row_count, blocks, [&](const BlockQ6K& block, size_t index, uint32_t row) {
#pragma GCC unroll 8
        for (size_t j = 0; j < kGroupsPerKBlock; ++j) {
            const Codes codes = codes_of(block, j);
            const size_t group = index * kGroupsPerKBlock + j;
            nibbles.put(group, row, nibbles_entry(codes));
            top_pairs.put(group, row, top_pairs_entry(codes));
            sub_scales.put(group, row, load<Bytes<2>>(&block.scales[2 * j]));
        }
        super_scales.put(index, row, block.d);
        largest.add(block.d.bits());
    });
    return 128 * 32 * largest.value();
}

void invent(std::byte* bytes, float scale, bool exact) {
    auto& block = block_at<BlockQ6K>(bytes);
    block.d = Half::of(scale);
    for (int8_t& sub_scale : block.scales) sub_scale = static_cast<int8_t>(exact ? sub_scale / 4 : sub_scale);
}

}  // namespace
}  // namespace quant

constinit const Format formats::q6_k{"Q6_K",        14,           256, sizeof(quant::BlockQ6K), quant::decode,
                                     quant::repack, quant::invent};

}  // namespace vkserve
