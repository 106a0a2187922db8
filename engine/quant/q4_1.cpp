// Q4_1 and Q5_1.

#include "engine/quant/planes.h"

namespace vkserve {
namespace {

using namespace quant;

/// value = scale * code + offset
struct Line {
    Half scale;
    Half offset;
};

struct Block4 {
    static constexpr int kLargestCode = 15;

    Line line;
    Bytes<16> nibbles;  // as in BlockQ4

    [[nodiscard]] Codes codes() const { return split_nibbles(nibbles); }
};

struct Block5 {
    static constexpr int kLargestCode = 31;

    Line line;
    Bytes<4> fifth_bits;  // as in BlockQ5
    Bytes<16> nibbles;

    [[nodiscard]] Codes codes() const { return join(split_nibbles(nibbles), spread_bits(fifth_bits)); }
};

template <typename Block>
void decode(const std::byte* blocks, std::span<float> values) {
    for_each_group<Block>(blocks, values, [](const Block& block, uint32_t, float* out) {
        scale_and_subtract(block.codes(), block.line.scale.value(), -block.line.offset.value(), out);
    });
}

// Planes: nibbles; the line, 4 B; for Q5_1 bits, the fifth.
template <typename Block>
float repack(const std::byte* rows, uint32_t row_count, uint32_t columns, std::byte* tile) {
    constexpr bool kHasFifthBits = Block::kLargestCode > 15;
    const size_t groups = columns / kBlockColumns;
    const Plane<Words<4>> nibbles(tile, groups);
    const Plane<Line> lines(tile, groups);
    const Plane<Words<1>> fifth_bits(tile, kHasFifthBits ? groups : 0);
    LargestHalf scale;
    LargestHalf offset;
    for_each_block<Block>(rows, row_count, groups, [&](const Block& block, size_t index, uint32_t row) {
        const Codes codes = block.codes();
        nibbles.put(index, row, nibbles_entry(codes));
        lines.put(index, row, block.line);
        if (kHasFifthBits) fifth_bits.put(index, row, fifth_bits_entry(codes));
        scale.add(block.line.scale.bits());
        offset.add(block.line.offset.bits());
    });
    return Block::kLargestCode * scale.value() + offset.value();
}

template <typename Block>
void invent(std::byte* block, float scale, bool /*exact*/) {
    constexpr int kMiddleCode = Block::kLargestCode / 2;
    block_at<Block>(block).line = {Half::of(scale), Half::of(-kMiddleCode * scale)};
}

}  // namespace

constinit const Format formats::q4_1{"Q4_1", 3, 32, sizeof(Block4), decode<Block4>, repack<Block4>, invent<Block4>};
constinit const Format formats::q5_1{"Q5_1", 7, 32, sizeof(Block5), decode<Block5>, repack<Block5>, invent<Block5>};

}  // namespace vkserve
