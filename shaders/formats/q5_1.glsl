struct Block {
    uvec4 nibbles;
    uint line;
    uint fifth_bits;
};

Block load_block(Spot spot) {
    return Block(load_16_bytes(spot, 0), load_4_bytes(spot, PLANE(16)), load_4_bytes(spot, PLANE(20)));
}

const int ZERO_CODE = 0;
const bool SIGNED_CODES = false, SCALE_PER_HALF = false;
uint block_codes(Block block, uint quad) {
    return nibbles_of(block.nibbles, quad) | bits_of(block.fifth_bits, quad, 4);
}
vec2 block_scales(Block block) { return unpack_scales(block.line).xx; }
vec2 block_minimums(Block block) { return -unpack_scales(block.line).yy; }

#define MINIMUMS
#include "lib/codes.glsl"
