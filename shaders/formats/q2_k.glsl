struct Block {
    uvec2 pairs;
    Word factors;
    uint scales;
};

Block load_block(Spot spot) {
    return Block(load_8_bytes(spot, 0), load_2_bytes(spot, PLANE(8)), load_super_4_bytes(spot, PLANE(10)));
}

const int ZERO_CODE = 0;
const bool SIGNED_CODES = false, SCALE_PER_HALF = true;
uint block_codes(Block block, uint quad) { return pairs_of(block.pairs, quad, 4); }
vec2 factors_at(Block block, uint shift) { return vec2(uvec2(part_of(block.factors)) >> uvec2(0, 8) + shift & 15); }
vec2 block_scales(Block block) { return unpack_scales(block.scales).x / 16 * factors_at(block, 0); }
vec2 block_minimums(Block block) { return unpack_scales(block.scales).y * factors_at(block, 4); }

#define MINIMUMS
#include "lib/codes.glsl"
