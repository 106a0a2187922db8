#include "engine/quant/planes.h"

namespace vkserve {
namespace {

using namespace quant;

/// value = scale if the column's bit is set, and else -scale
struct Block {
    Half scale;
    std::array<Bytes<4>, 4> bits;  // [group], bit i: column i
};

void decode(const std::byte* blocks, std::span<float> values) {
    for_each_group<Block, 4>(blocks, values, [](const Block& block, uint32_t group, float* out) {
        scale_codes(join({}, spread_bits(block.bits[group]), 1), block.scale.value(), 1, out);
    });
}

// Planes: bits, and a super-scale for each stripe.
float repack(const std::byte* rows, uint32_t row_count, uint32_t columns, std::byte* tile) {
    const size_t groups = columns / kBlockColumns;
    const Plane<Words<1>> bits(tile, groups);
    for_each_group<Block, 4>(rows, row_count, groups, [&](const Block& block, uint32_t j, size_t index, uint32_t row) {
        bits.put(index, row, pack_bits<0, 1>(spread_bits(block.bits[j])));
    });
    return put_super_scales<Block, 4>(rows, row_count, groups, tile);
}

}  // namespace

constinit const Format formats::q1_0{"Q1_0", 41, 128, sizeof(Block), decode, repack, set_scale<Block>};

}  // namespace vkserve
