struct Block {
    uvec4 nibbles;
    Word scale;
};

Block load_block(Spot spot) { return Block(load_16_bytes(spot, 0), load_2_bytes(spot, PLANE(16))); }

const int ZERO_CODE = 8;
const bool SIGNED_CODES = false, SCALE_PER_HALF = false;
uint block_codes(Block block, uint quad) { return nibbles_of(block.nibbles, quad); }
vec2 block_scales(Block block) { return vec2(half_of(block.scale)); }

#define ONLY_NIBBLES
#include "lib/codes.glsl"
