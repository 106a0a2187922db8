const uint ENTRIES = 1024;
#define CODEBOOK_ENTRY uvec2
#include "lib/signs.glsl"

struct Block {
    uvec2 entry;  // the indices' low bytes; signs
    Word extras;  // the factors; the indices' high pairs
    Word scale;
};

Block load_block(Spot spot) {
    return Block(load_8_bytes(spot, 0), load_2_bytes(spot, PLANE(8)), load_super_scale(spot, PLANE(10)));
}

const bool SCALE_PER_HALF = true;
uint block_codes(Block block, uint quad) {
    const uvec2 octet = codebook[byte_of(block.entry.x, quad / 2) | part_of(block.extras) >> quad / 2 * 2 & 0x300];
    return with_signs(octet[quad % 2], block.entry.y, quad);
}
vec2 block_scales(Block block) {
    const uint factors = part_of(block.extras);
    return half_of(block.scale) / 8 * vec2(odd_factor(factors), odd_factor(factors >> 4));
}

#include "lib/codes.glsl"
