#include "engine/quant/planes.h"

namespace vkserve {
namespace quant {
namespace {

void decode(const std::byte* blocks, std::span<float> values) {
    for_each_group<BlockQ8>(blocks, values, [](const BlockQ8& block, uint32_t, float* out) {
        const float scale = block.scale.value();
        const auto codes = block.codes;  // a copy cannot overlap the output, which lets the loop be vectorised
        for (size_t i = 0; i < codes.size(); ++i) out[i] = scale * static_cast<float>(codes[i]);
    });
}

// Planes: bytes twice, scale.
float repack(const std::byte* rows, uint32_t row_count, uint32_t columns, std::byte* tile) {
    const size_t groups = columns / kBlockColumns;
    const std::array halves{Plane<Words<4>>(tile, groups), Plane<Words<4>>(tile, groups)};
    const Plane<Half> scales(tile, groups);
    LargestHalf largest;
    for_each_block<BlockQ8>(rows, row_count, groups, [&](const BlockQ8& block, size_t index, uint32_t row) {
        for (size_t half = 0; half < 2; ++half) {
            auto quads = load<Words<4>>(&block.codes[16 * half]);
            for (uint32_t& quad : quads) quad = tile_order(quad);
            halves[half].put(index, row, quads);
        }
        scales.put(index, row, block.scale);
        largest.add(block.scale.bits());
    });
    return 128 * largest.value();
}

}  // namespace
}  // namespace quant

constinit const Format formats::q8_0{
    "Q8_0", 8, 32, sizeof(quant::BlockQ8), quant::decode, quant::repack, quant::set_scale<quant::BlockQ8>};

}  // namespace vkserve
