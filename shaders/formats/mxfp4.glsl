#include "lib/levels.glsl"

struct Block {
    uvec4 neighbours;
    Word exponent;
};

Block load_block(Spot spot) { return Block(load_16_bytes(spot, 0), load_byte(spot, PLANE(16))); }

const int ZERO_CODE = 16;
const bool SIGNED_CODES = false, SCALE_PER_HALF = false;
uint block_codes(Block block, uint quad) { return levels_of(block.neighbours, quad); }
// The two smallest scales are subnormal, and read as zero.
vec2 block_scales(Block block) { return vec2(uintBitsToFloat(max(part_of(block.exponent) & 255, 1) - 1 << 23)); }

#include "lib/codes.glsl"
