struct Block {
    uvec4 nibbles;
    uvec2 top_pairs;
    uint sub_scales;
    uint super_scale;
};

Block load_block(Spot spot) {
    return Block(load_16_bytes(spot, 0, spot.block), load_8_bytes(spot, PLANE(16), spot.block),
                 load_2_bytes(spot, PLANE(24), spot.block), load_2_bytes(spot, PLANE(26), spot.block / 8));
}

const int ZERO_CODE = 32;
const bool SIGNED_CODES = false, SCALE_PER_HALF = true;
uint block_codes(Block block, uint quad) {
    return nibbles_of(block.nibbles, quad) | top_pairs_of(block.top_pairs, quad);
}
vec2 block_scales(Block block) {
    const int bytes = int(block.sub_scales);
    return unpackHalf2x16(block.super_scale).x * vec2(bitfieldExtract(bytes, 0, 8), bitfieldExtract(bytes, 8, 8));
}
float block_minimum(Block block) { return 0; }

#include "lib/codes.glsl"
