struct Block {
    uvec4 nibbles;
    uint line;
};

Block load_block(Spot spot) { return Block(load_16_bytes(spot, 0), load_4_bytes(spot, PLANE(16))); }

const int ZERO_CODE = 0;
const bool SIGNED_CODES = false, SCALE_PER_HALF = false;
uint block_codes(Block block, uint quad) { return nibbles_of(block.nibbles, quad); }
vec2 block_scales(Block block) { return unpack_scales(block.line).xx; }
vec2 block_minimums(Block block) { return -unpack_scales(block.line).yy; }

#define MINIMUMS
#define ONLY_NIBBLES
#include "lib/codes.glsl"
