const uint ENTRIES = 512;
#define CODEBOOK_ENTRY uint
#include "lib/signs.glsl"

struct Block {
    uvec2 indices;
    uint signs;
    Word ninth_bits;
    Word factor;
    Word scale;
};

Block load_block(Spot spot) {
    return Block(load_8_bytes(spot, 0), load_4_bytes(spot, PLANE(8)), load_byte(spot, PLANE(12)),
                 load_super_nibble(spot, PLANE(13)), load_super_scale(spot, PLANE(13) + SUPER_PLANE(4)));
}

const bool SCALE_PER_HALF = false;
uint block_codes(Block block, uint quad) {
    const uint index = byte_of(block.indices[quad / 4], quad % 4) | part_of(block.ninth_bits) << 8 - quad & 256;
    return with_signs(codebook[index], block.signs, quad);
}
vec2 block_scales(Block block) { return vec2(half_of(block.scale) / 4 * odd_factor(part_of(block.factor))); }

#include "lib/codes.glsl"
