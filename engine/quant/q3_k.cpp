#include "engine/quant/planes.h"

namespace vkserve {
namespace {

using namespace quant;

/// value = scale * (factor - 32) * (code - 4), with a factor of 6 bits for every 16 columns
struct Block {
    Bytes<32> third_bits;            // bit j of each byte: group j
    std::array<Bytes<32>, 2> pairs;  // [group / 4], in the pair of bits number group % 4
    Bytes<8> factor_nibbles;         // [i % 8], in nibble i / 8
    Bytes<4> factor_pairs;           // [i % 4], in pair i / 4
    Half scale;

    [[nodiscard]] Codes codes(uint32_t group) const {
        return join(bit_field(pairs[group / 4], group % 4 * 2, 2), bit_field(third_bits, group, 1), 2);
    }
    [[nodiscard]] int factor(uint32_t i) const {
        return ((factor_nibbles[i % 8] >> (i / 8 * 4)) & 15) | (((factor_pairs[i % 4] >> (i / 4 * 2)) & 3) << 4);
    }
};

void decode(const std::byte* blocks, std::span<float> values) {
    for_each_group<Block, kGroupsPerKBlock>(blocks, values, [](const Block& block, uint32_t group, float* out) {
        const auto scale = [&](uint32_t i) { return block.scale.value() * static_cast<float>(block.factor(i) - 32); };
        scale_halves(block.codes(group), {scale(2 * group), scale(2 * group + 1)}, 4, out);
    });
}

// Planes: pairs; bits, the codes' third; the low nibbles of the two factors, 1 B; their top pairs for 8 blocks, 4 B;
// super-scale.
float repack(const std::byte* rows, uint32_t row_count, uint32_t columns, std::byte* tile) {
    const size_t groups = columns / kBlockColumns;
    const Plane<Words<2>> pairs(tile, groups);
    const Plane<Words<1>> third_bits(tile, groups);
    const Plane<uint8_t> factor_nibbles(tile, groups);
    const SuperPlane<uint32_t> factor_pairs(tile, groups / kGroupsPerKBlock);
    uint32_t tops = 0;  // of the last 8 groups
    for_each_group<Block>(rows, row_count, groups, [&](const Block& block, uint32_t j, size_t index, uint32_t row) {
        const Codes codes = block.codes(j);
        pairs.put(index, row, pack_bits<0, 2>(codes));
        third_bits.put(index, row, pack_bits<2, 1>(codes));
        const uint32_t first = block.factor(2 * j);
        const uint32_t second = block.factor(2 * j + 1);
        factor_nibbles.put(index, row, (first & 15) | ((second & 15) << 4));
        tops = (tops >> 4) | (first >> 4 << 28) | (second >> 4 << 30);
        if (j == kGroupsPerKBlock - 1) factor_pairs.put(index / kGroupsPerKBlock, row, tops);
    });
    return 32 * 4 * put_super_scales<Block>(rows, row_count, groups, tile);
}

}  // namespace

constinit const Format formats::q3_k{"Q3_K", 11, 256, sizeof(Block), decode, repack, set_scale<Block>};

}  // namespace vkserve
