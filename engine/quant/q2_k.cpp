#include "engine/quant/planes.h"

namespace vkserve {
namespace {

using namespace quant;

/// value = d * factor * code - dmin * min, with a factor and a min for every 16 columns
struct Block {
    std::array<Bytes<2>, 8> factors;  // [group][half]: the factor in the low nibble, the min in the high one
    std::array<Bytes<32>, 2> pairs;   // [group / 4], in the pair of bits number group % 4
    Half d;
    Half dmin;

    [[nodiscard]] Codes codes(uint32_t group) const { return bit_field(pairs[group / 4], group % 4 * 2, 2); }
};

void decode(const std::byte* blocks, std::span<float> values) {
    for_each_group<Block, kGroupsPerKBlock>(blocks, values, [](const Block& block, uint32_t group, float* out) {
        const auto codes = std::bit_cast<std::array<Bytes<16>, 2>>(block.codes(group));
        for (size_t half = 0; half < 2; ++half) {
            const float scale = block.d.value() * static_cast<float>(block.factors[group][half] & 15);
            const float minimum = block.dmin.value() * static_cast<float>(block.factors[group][half] >> 4);
            for (size_t i = 0; i < 16; ++i) out[16 * half + i] = scale * static_cast<float>(codes[half][i]) - minimum;
        }
    });
}

// Planes: pairs; the factors, 2 B; d and dmin for 8 blocks, 4 B.
float repack(const std::byte* rows, uint32_t row_count, uint32_t columns, std::byte* tile) {
    const size_t groups = columns / kBlockColumns;
    const Plane<Words<2>> pairs(tile, groups);
    const Plane<Bytes<2>> factors(tile, groups);
    const SuperPlane<std::array<Half, 2>> scales(tile, groups / kGroupsPerKBlock);
    LargestHalf d;
    LargestHalf dmin;
    for_each_group<Block>(rows, row_count, groups, [&](const Block& block, uint32_t j, size_t index, uint32_t row) {
        pairs.put(index, row, pack_bits<0, 2>(block.codes(j)));
        factors.put(index, row, block.factors[j]);
        if (j > 0) return;
        scales.put(index / kGroupsPerKBlock, row, {block.d, block.dmin});
        d.add(block.d.bits());
        dmin.add(block.dmin.bits());
    });
    return 15 * (3 * d.value() + dmin.value());
}

void invent(std::byte* block, float scale, bool /*exact*/) {
    block_at<Block>(block).d = Half::of(2 * scale);
    block_at<Block>(block).dmin = Half::of(3 * scale);
}

}  // namespace

constinit const Format formats::q2_k{"Q2_K", 10, 256, sizeof(Block), decode, repack, invent};

}  // namespace vkserve
