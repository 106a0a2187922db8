// IQ4_NL and IQ4_XS.

#include "engine/quant/levels.h"

namespace vkserve {
namespace {

using namespace quant;

constexpr Levels kLevels{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
constexpr auto kCodebook = neighbours_codebook(kLevels, 0);

/// value = scale * level
using BlockNl = BlockQ4;

/// value = scale * (factor - 32) * level, with a factor of 6 bits for each group
struct BlockXs {
    Half scale;
    Bytes<2> factor_pairs;
    Bytes<4> factor_nibbles;
    std::array<Bytes<16>, 8> nibbles;  // [group], as in BlockQ4

    [[nodiscard]] uint8_t factor(uint32_t group) const {
        return field<4>(factor_nibbles, group) | (field<2>(factor_pairs, group) << 4);
    }
};

void decode_nl(const std::byte* blocks, std::span<float> values) {
    for_each_group<BlockNl>(blocks, values, [](const BlockNl& block, uint32_t, float* out) {
        const float scale = block.scale.value();
        scale_levels(split_nibbles(block.nibbles), kLevels, {scale, scale}, out);
    });
}

void decode_xs(const std::byte* blocks, std::span<float> values) {
    for_each_group<BlockXs, kGroupsPerKBlock>(blocks, values, [](const BlockXs& block, uint32_t group, float* out) {
        const float scale = block.scale.value() * static_cast<float>(block.factor(group) - 32);
        scale_levels(split_nibbles(block.nibbles[group]), kLevels, {scale, scale}, out);
    });
}

// Planes: neighbours, scale.
float repack_nl(const std::byte* rows, uint32_t row_count, uint32_t columns, std::byte* tile) {
    const size_t groups = columns / kBlockColumns;
    const Plane<Bytes<16>> neighbours(tile, groups);
    const Plane<Half> scales(tile, groups);
    LargestHalf largest;
    for_each_block<BlockNl>(rows, row_count, groups, [&](const BlockNl& block, size_t index, uint32_t row) {
        neighbours.put(index, row, neighbours_entry(split_nibbles(block.nibbles)));
        scales.put(index, row, block.scale);
        largest.add(block.scale.bits());
    });
    return 128 * largest.value();
}

// Planes: neighbours, six bits.
float repack_xs(const std::byte* rows, uint32_t row_count, uint32_t columns, std::byte* tile) {
    const size_t blocks = columns / kBlockColumns / kGroupsPerKBlock;
    const Plane<Bytes<16>> neighbours(tile, blocks * kGroupsPerKBlock);
    const SuperPlane<Words<2>> scales(tile, blocks);
    LargestHalf largest;
    for_each_block<BlockXs>(rows, row_count, blocks, [&](const BlockXs& block, size_t index, uint32_t row) {
        Bytes<8> factors;
        for (uint32_t j = 0; j < kGroupsPerKBlock; ++j) {
            neighbours.put(index * kGroupsPerKBlock + j, row, neighbours_entry(split_nibbles(block.nibbles[j])));
            factors[j] = block.factor(j);
        }
        scales.put(index, row, six_bits_entry(block.scale, factors));
        largest.add(block.scale.bits());
    });
    return 32 * 128 * largest.value();
}

void invent_xs(std::byte* bytes, float scale, bool exact) {
    auto& block = block_at<BlockXs>(bytes);
    block.scale = Half::of(scale);
    if (!exact) return;
    // Factors stay within 8 of 32: a pair of 1 goes with a nibble from 8 up, and a pair of 2 with a lower one.
    block.factor_pairs = {0x99, 0x66};
    for (size_t i = 0; i < block.factor_nibbles.size(); ++i) {
        block.factor_nibbles[i] = (block.factor_nibbles[i] & 0x77) | (i < 2 ? 0x08 : 0x80);
    }
}

}  // namespace

constinit const Format formats::iq4_nl{"IQ4_NL",           20,       32, sizeof(BlockNl), decode_nl, repack_nl,
                                       set_scale<BlockNl>, kCodebook};
constinit const Format formats::iq4_xs{"IQ4_XS", 23, 256, sizeof(BlockXs), decode_xs, repack_xs, invent_xs, kCodebook};

}  // namespace vkserve
