const uint ENTRIES = 512;
#define CODEBOOK_ENTRY uvec2
#include "lib/signs.glsl"

struct Block {
    uvec2 entry;  // the indices' low bytes; signs and the ninth bits
    Word factors;
    Word scale;
};

Block load_block(Spot spot) {
    return Block(load_8_bytes(spot, 0), load_byte(spot, PLANE(8)), load_super_scale(spot, PLANE(9)));
}

const bool SCALE_PER_HALF = true;
uint block_codes(Block block, uint quad) {
    const uvec2 octet = codebook[byte_of(block.entry.x, quad / 2) | block.entry.y >> 20 + quad / 2 & 256];
    return with_signs(octet[quad % 2], with_parity(block.entry.y), quad);
}
vec2 block_scales(Block block) {
    const uint factors = part_of(block.factors);
    return half_of(block.scale) / 8 * vec2(odd_factor(factors), odd_factor(factors >> 4));
}

#include "lib/codes.glsl"
