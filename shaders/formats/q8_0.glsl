struct Block {
    uvec4 first;
    uvec4 last;
    Word scale;
};

Block load_block(Spot spot) {
    return Block(load_16_bytes(spot, 0), load_16_bytes(spot, PLANE(16)), load_2_bytes(spot, PLANE(32)));
}

const int ZERO_CODE = 0;
const bool SIGNED_CODES = true, SCALE_PER_HALF = false;
uint block_codes(Block block, uint quad) { return (quad < 4 ? block.first : block.last)[quad % 4]; }
vec2 block_scales(Block block) { return vec2(half_of(block.scale)); }

#include "lib/codes.glsl"
