struct Block {
    uvec4 nibbles;
    uvec2 top_pairs;
    Word sub_scales;
    Word super_scale;
};

Block load_block(Spot spot) {
    return Block(load_16_bytes(spot, 0), load_8_bytes(spot, PLANE(16)),
                 load_2_bytes(spot, PLANE(24)), load_super_scale(spot, PLANE(26)));
}

const int ZERO_CODE = 32;
const bool SIGNED_CODES = false, SCALE_PER_HALF = true;
uint block_codes(Block block, uint quad) {
    return nibbles_of(block.nibbles, quad) | pairs_of(block.top_pairs, quad, 4);
}
vec2 block_scales(Block block) {
    const int bytes = int(part_of(block.sub_scales));
    return half_of(block.super_scale) * vec2(bitfieldExtract(bytes, 0, 8), bitfieldExtract(bytes, 8, 8));
}

#include "lib/codes.glsl"
