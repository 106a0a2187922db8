#include "lib/levels.glsl"

struct Block {
    uvec4 neighbours;
    Word scales;
};

Block load_block(Spot spot) { return Block(load_16_bytes(spot, 0), load_2_bytes(spot, PLANE(16))); }

const int ZERO_CODE = 16;
const bool SIGNED_CODES = false, SCALE_PER_HALF = true;
uint block_codes(Block block, uint quad) { return levels_of(block.neighbours, quad); }
vec2 block_scales(Block block) {
    const uint bytes = part_of(block.scales);
    return 128 * unpack_scales((bytes & 0xff) << 7 | (bytes & 0xff00) << 15);
}

#include "lib/codes.glsl"
