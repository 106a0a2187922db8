// MXFP4 and NVFP4.

#include "engine/quant/levels.h"

namespace vkserve {
namespace {

using namespace quant;

/// Twice the values of E2M1, the 4-bit float. The scales are halved to make up for that.
constexpr Levels kLevels{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
constexpr auto kCodebook = neighbours_codebook(kLevels, 16);

struct BlockMx {
    uint8_t exponent;   // with a bias of 127
    Bytes<16> nibbles;  // as in BlockQ4
};

float mx_scale(uint8_t exponent) {
    return std::bit_cast<float>(exponent < 2 ? 0x200000U << exponent : (exponent - 1U) << 23);
}

struct BlockNv {
    Bytes<4> scales;                  // E4M3 without its sign, for 16 columns each
    std::array<Bytes<8>, 4> nibbles;  // byte i: column i of the 16 in the low nibble, column 8 + i in the high one

    /// The pattern that E4M3 keeps for NaN stands for zero.
    [[nodiscard]] uint8_t scale_bits(size_t i) const { return scales[i] == 0x7F ? 0 : scales[i] & 0x7F; }

    [[nodiscard]] Codes codes(size_t group) const {
        Codes codes = split_nibbles(load<Bytes<16>>(&nibbles[2 * group]));
        std::swap(codes[2], codes[4]);
        std::swap(codes[3], codes[5]);
        return codes;
    }
};

/// E4M3 is the top of a half, with a bias that is 8 less.
float nv_scale(uint8_t bits) { return 128 * half_to_float(bits << 7); }

void decode_mx(const std::byte* blocks, std::span<float> values) {
    for_each_group<BlockMx>(blocks, values, [](const BlockMx& block, uint32_t, float* out) {
        const float scale = mx_scale(block.exponent);
        scale_levels(split_nibbles(block.nibbles), kLevels, {scale, scale}, out);
    });
}

void decode_nv(const std::byte* blocks, std::span<float> values) {
    for_each_group<BlockNv, 2>(blocks, values, [](const BlockNv& block, size_t group, float* out) {
        scale_levels(block.codes(group), kLevels,
                     {nv_scale(block.scale_bits(2 * group)), nv_scale(block.scale_bits(2 * group + 1))}, out);
    });
}

// Planes: neighbours; the exponent, 1 B.
float repack_mx(const std::byte* rows, uint32_t row_count, uint32_t columns, std::byte* tile) {
    const size_t groups = columns / kBlockColumns;
    const Plane<Bytes<16>> neighbours(tile, groups);
    const Plane<uint8_t> exponents(tile, groups);
    uint8_t largest = 0;
    for_each_block<BlockMx>(rows, row_count, groups, [&](const BlockMx& block, size_t index, uint32_t row) {
        neighbours.put(index, row, neighbours_entry(split_nibbles(block.nibbles)));
        exponents.put(index, row, block.exponent);
        largest = std::max(largest, block.exponent);
    });
    return 16 * mx_scale(largest);
}

// Planes: neighbours; the two scales, 2 B.
float repack_nv(const std::byte* rows, uint32_t row_count, uint32_t columns, std::byte* tile) {
    const size_t groups = columns / kBlockColumns;
    const Plane<Bytes<16>> neighbours(tile, groups);
    const Plane<Bytes<2>> scales(tile, groups);
    uint8_t largest = 0;
    for_each_group<BlockNv, 2>(rows, row_count, groups,
                               [&](const BlockNv& block, size_t j, size_t index, uint32_t row) {
                                   const Bytes<2> both{block.scale_bits(2 * j), block.scale_bits(2 * j + 1)};
                                   neighbours.put(index, row, neighbours_entry(block.codes(j)));
                                   scales.put(index, row, both);
                                   largest = std::max({largest, both[0], both[1]});
                               });
    return 16 * nv_scale(largest);
}

// These two keep some of the random bits, or nearly all scales would be equal.

void invent_mx(std::byte* block, float scale, bool /*exact*/) {
    uint8_t& exponent = block_at<BlockMx>(block).exponent;
    exponent = 128 + std::clamp(std::ilogb(scale), -128, 100) + exponent % 2;
}

void invent_nv(std::byte* block, float scale, bool /*exact*/) {
    const int exponent = std::clamp(std::ilogb(scale), -11, 3) + 11;
    for (uint8_t& bits : block_at<BlockNv>(block).scales) bits = (exponent << 3) | (bits % 7 + 1);
}

}  // namespace

constinit const Format formats::mxfp4{"MXFP4", 39, 32, sizeof(BlockMx), decode_mx, repack_mx, invent_mx, kCodebook};
constinit const Format formats::nvfp4{"NVFP4", 40, 64, sizeof(BlockNv), decode_nv, repack_nv, invent_nv, kCodebook};

}  // namespace vkserve
