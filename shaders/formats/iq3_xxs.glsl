const uint ENTRIES = 256;
#define CODEBOOK_ENTRY uint
#include "lib/signs.glsl"

struct Block {
    uvec2 indices;
    uint signs;  // and the factor
    Word scale;
};

Block load_block(Spot spot) {
    return Block(load_8_bytes(spot, 0), load_4_bytes(spot, PLANE(8)), load_super_scale(spot, PLANE(12)));
}

const bool SCALE_PER_HALF = false;
uint block_codes(Block block, uint quad) {
    return with_signs(codebook[byte_of(block.indices[quad / 4], quad % 4)], with_parity(block.signs), quad);
}
vec2 block_scales(Block block) { return vec2(half_of(block.scale) / 4 * odd_factor(block.signs >> 28)); }

#include "lib/codes.glsl"
