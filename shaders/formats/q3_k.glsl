struct Block {
    uvec2 pairs;
    uint third_bits;
    Word factor_nibbles;
    Word factor_pairs;
    Word scale;
};

Block load_block(Spot spot) {
    return Block(load_8_bytes(spot, 0), load_4_bytes(spot, PLANE(8)), load_byte(spot, PLANE(12)),
                 load_super_nibble(spot, PLANE(13)), load_super_scale(spot, PLANE(13) + SUPER_PLANE(4)));
}

const int ZERO_CODE = 16;
const bool SIGNED_CODES = false, SCALE_PER_HALF = true;
uint block_codes(Block block, uint quad) { return pairs_of(block.pairs, quad, 2) | bits_of(block.third_bits, quad, 4); }
vec2 block_scales(Block block) {
    const uvec2 low = uvec2(part_of(block.factor_nibbles)) >> uvec2(0, 4) & 15;
    const uvec2 top = uvec2(part_of(block.factor_pairs)) << uvec2(4, 2) & 0x30;
    return half_of(block.scale) / 4 * (vec2(low | top) - 32);
}

#include "lib/codes.glsl"
