struct Block {
    uvec2 pairs;
    Word scale;
};

Block load_block(Spot spot) { return Block(load_8_bytes(spot, 0), load_super_scale(spot, PLANE(8))); }

const int ZERO_CODE = 16;
const bool SIGNED_CODES = false, SCALE_PER_HALF = false;
uint block_codes(Block block, uint quad) { return pairs_of(block.pairs, quad, 4); }
vec2 block_scales(Block block) { return vec2(half_of(block.scale) / 16); }

#include "lib/codes.glsl"
