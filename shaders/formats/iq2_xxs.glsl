const uint ENTRIES = 256;
#define CODEBOOK_ENTRY uvec2
#include "lib/signs.glsl"

struct Block {
    uvec2 entry;  // indices; signs and the factor
    Word scale;
};

Block load_block(Spot spot) { return Block(load_8_bytes(spot, 0), load_super_scale(spot, PLANE(8))); }

const bool SCALE_PER_HALF = false;
uint block_codes(Block block, uint quad) {
    const uvec2 octet = codebook[byte_of(block.entry.x, quad / 2)];
    return with_signs(octet[quad % 2], with_parity(block.entry.y), quad);
}
vec2 block_scales(Block block) { return vec2(half_of(block.scale) / 8 * odd_factor(block.entry.y >> 28)); }

#include "lib/codes.glsl"
