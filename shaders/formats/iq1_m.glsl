#include "lib/eighths.glsl"

struct Block {
    uint indices;
    Word extras;
    SixBits scales;
};

Block load_block(Spot spot) {
    return Block(load_4_bytes(spot, 0), load_2_bytes(spot, PLANE(4)), load_six_bits(spot, PLANE(6)));
}

const bool SCALE_PER_HALF = true;
uint block_codes(Block block, uint quad) {
    const uint extra = part_of(block.extras) >> quad / 2 * 4;
    return eighths_of(block.indices, extra, extra >> 3 & 1, quad);
}
vec2 block_scales(Block block) {
    const uint factors = part_of(block.scales);
    return half_of(block.scales) / 8 * vec2(odd_factor(factors), odd_factor(factors >> 3));
}

#include "lib/codes.glsl"
