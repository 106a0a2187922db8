// TQ1_0 and TQ2_0.

#include "engine/quant/planes.h"

namespace vkserve {
namespace {

using namespace quant;

/// value = scale * (code - 1)
struct Block2 {
    std::array<Bytes<32>, 2> pairs;  // [group / 4], in the pair of bits number group % 4
    Half scale;

    [[nodiscard]] Codes codes(uint32_t group) const { return bit_field(pairs[group / 4], group % 4 * 2, 2); }
};

// A byte is a fraction of 256, and its codes are the first digits of that in base 3.

constexpr Bytes<5> kPowersOf3{1, 3, 9, 27, 81};

uint8_t digit(uint8_t byte, uint32_t place) { return static_cast<uint8_t>(byte * kPowersOf3[place]) * 3 >> 8; }

uint8_t fraction_of(const Bytes<5>& digits) {
    uint32_t number = 0;
    for (const uint8_t next : digits) number = 3 * number + next;
    return ceil_div(number * 256, 243U);
}

/// value = scale * (code - 1). In each part, the columns run through every byte's first digit, then its second.
struct Block1 {
    Bytes<32> wide;    // 5 digits each
    Bytes<16> narrow;  // 5 digits each
    Bytes<4> last;     // 4 digits each
    Half scale;

    [[nodiscard]] Codes codes(uint32_t group) const {
        Bytes<32> digits;
        if (group < 5) {
            for (uint32_t i = 0; i < 32; ++i) digits[i] = digit(wide[i], group);
            return std::bit_cast<Codes>(digits);
        }
        const uint32_t place = 2 * (group - 5);
        for (uint32_t i = 0; i < 16; ++i) digits[i] = digit(narrow[i], place);
        for (uint32_t i = 0; i < 16; ++i)
            digits[16 + i] = group < 7 ? digit(narrow[i], place + 1) : digit(last[i % 4], i / 4);
        return std::bit_cast<Codes>(digits);
    }
};

template <typename Block>
void decode(const std::byte* blocks, std::span<float> values) {
    for_each_group<Block, kGroupsPerKBlock>(blocks, values, [](const Block& block, uint32_t group, float* out) {
        scale_codes(block.codes(group), block.scale.value(), 1, out);
    });
}

// Planes: pairs, super-scale.
float repack_2(const std::byte* rows, uint32_t row_count, uint32_t columns, std::byte* tile) {
    const size_t groups = columns / kBlockColumns;
    const Plane<Words<2>> pairs(tile, groups);
    for_each_group<Block2>(rows, row_count, groups, [&](const Block2& block, uint32_t j, size_t index, uint32_t row) {
        pairs.put(index, row, pack_bits<0, 2>(block.codes(j)));
    });
    return 2 * put_super_scales<Block2>(rows, row_count, groups, tile);
}

// The digits are dealt out again, so that a block has bytes of its own. Planes:
//   4 B              digit q of each byte: quad q, for the first five
//   2 B              byte i: column i of the last three quads, and then column i + 2 of the first two of those
//   4 B for 8 blocks nibble j: columns 30 and 31 of block j, a pair of bits each
//   super-scale
float repack_1(const std::byte* rows, uint32_t row_count, uint32_t columns, std::byte* tile) {
    const size_t groups = columns / kBlockColumns;
    const Plane<Bytes<4>> firsts(tile, groups);
    const Plane<Bytes<2>> lasts(tile, groups);
    const SuperPlane<uint32_t> leftovers(tile, groups / kGroupsPerKBlock);
    uint32_t left = 0;  // of the last 8 groups
    for_each_group<Block1>(rows, row_count, groups, [&](const Block1& block, uint32_t j, size_t index, uint32_t row) {
        const auto c = std::bit_cast<Bytes<32>>(block.codes(j));
        const auto first = [&](size_t i) { return fraction_of({c[i], c[4 + i], c[8 + i], c[12 + i], c[16 + i]}); };
        const auto last = [&](size_t i) {
            return fraction_of({c[20 + i], c[24 + i], c[28 + i], c[22 + i], c[26 + i]});
        };
        firsts.put(index, row, {first(0), first(2), first(1), first(3)});
        lasts.put(index, row, {last(0), last(1)});
        left = (left >> 4) | (uint32_t{c[30]} << 28) | (uint32_t{c[31]} << 30);
        if (j == kGroupsPerKBlock - 1) leftovers.put(index / kGroupsPerKBlock, row, left);
    });
    return put_super_scales<Block1>(rows, row_count, groups, tile);
}

}  // namespace

constinit const Format formats::tq1_0{"TQ1_0", 34, 256, sizeof(Block1), decode<Block1>, repack_1, set_scale<Block1>};
constinit const Format formats::tq2_0{"TQ2_0", 35, 256, sizeof(Block2), decode<Block2>, repack_2, set_scale<Block2>};

}  // namespace vkserve
