struct Block {
    uvec4 nibbles;
    vec2 scale_and_minimum;
};

Block load_block(Spot spot) { return Block(load_16_bytes(spot, 0, spot.block), load_k_scales(spot, PLANE(16))); }

const int ZERO_CODE = 0;
const bool SIGNED_CODES = false, SCALE_PER_HALF = false;
uint block_codes(Block block, uint quad) { return nibbles_of(block.nibbles, quad); }
vec2 block_scales(Block block) { return block.scale_and_minimum.xx; }
float block_minimum(Block block) { return block.scale_and_minimum.y; }

#include "lib/codes.glsl"
