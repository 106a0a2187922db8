#include "lib/eighths.glsl"

struct Block {
    uint indices;
    Word extras;
    Word scale;
};

Block load_block(Spot spot) {
    return Block(load_4_bytes(spot, 0), load_2_bytes(spot, PLANE(4)), load_super_scale(spot, PLANE(6)));
}

const bool SCALE_PER_HALF = false;
uint block_codes(Block block, uint quad) {
    const uint extras = part_of(block.extras);
    return eighths_of(block.indices, extras >> quad / 2 * 3, extras >> 15 & 1, quad);
}
vec2 block_scales(Block block) { return vec2(half_of(block.scale) / 8 * odd_factor(part_of(block.extras) >> 12)); }

#include "lib/codes.glsl"
