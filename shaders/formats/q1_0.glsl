struct Block {
    uint bits;
    Word scale;
};

Block load_block(Spot spot) {
    const uint stripe_entry = spot.block / STRIPE * TILE_ROWS + spot.row;
    return Block(load_4_bytes(spot, 0), Word(word_at(spot, PLANE(4), stripe_entry / 2), spot.row % 2 * 16));
}

const int ZERO_CODE = 8;
const bool SIGNED_CODES = false, SCALE_PER_HALF = false;
uint block_codes(Block block, uint quad) { return bits_of(block.bits, quad, 4); }
vec2 block_scales(Block block) { return vec2(half_of(block.scale) / 8); }

#include "lib/codes.glsl"
