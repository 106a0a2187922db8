struct Block {
    uint firsts;
    Word lasts;
    Word leftovers;
    Word scale;
};

Block load_block(Spot spot) {
    return Block(load_4_bytes(spot, 0), load_2_bytes(spot, PLANE(4)), load_super_nibble(spot, PLANE(6)),
                 load_super_scale(spot, PLANE(6) + SUPER_PLANE(4)));
}

// The whole parts of four fractions times `factor`. The even bytes are in x and the odd ones in y, with room above each.
uint whole_parts(uvec2 fractions, uint factor) {
    return fractions.x * factor >> 8 & 0x00ff00ffu | fractions.y * factor & 0xff00ff00u;
}

uint digits_at(uvec2 fractions, uint place) {
    const uint power = place < 4 ? byte_of(0x1b090301u, place) : 81;  // of 3
    return whole_parts(fractions, 3 * power) - 3 * whole_parts(fractions, power);
}

const int ZERO_CODE = 8;
const bool SIGNED_CODES = false, SCALE_PER_HALF = false;
uint block_codes(Block block, uint quad) {
    if (quad < 5) return 8 * digits_at(uvec2(block.firsts, block.firsts >> 8) & 0x00ff00ffu, quad);
    const uint lasts = part_of(block.lasts), both = lasts & 0xff | lasts << 8 & 0xff0000;
    const uint digits = digits_at(uvec2(both, both * 27 & 0x00ff00ffu), quad - 5);
    const uint left = part_of(block.leftovers);
    return 8 * (quad < 7 ? digits : digits & 0x00ff00ffu | (left & 3) << 8 | (left & 12) << 22);
}
vec2 block_scales(Block block) { return vec2(half_of(block.scale) / 8); }

#include "lib/codes.glsl"
