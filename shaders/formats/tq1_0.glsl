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

// The digits whose place is `power`, a power of 3.
uint digits_at(uvec2 fractions, uint power) {
    return whole_parts(fractions, 3 * power) - 3 * whole_parts(fractions, power);
}

// All at once, which frees the block's registers. Quad by quad, matmul/matrix would run out of them.
uvec2 as_pairs(Block block) {
    const uvec2 firsts = uvec2(block.firsts, block.firsts >> 8) & 0x00ff00ffu;
    const uint bytes = part_of(block.lasts), both = bytes & 0xff | bytes << 8 & 0xff0000;
    const uvec2 lasts = uvec2(both, both * 27 & 0x00ff00ffu);
    const uint left = part_of(block.leftovers);
    const uint last_quad = digits_at(lasts, 9) & 0x00ff00ffu | (left & 3) << 8 | (left & 12) << 22;
    const uvec4 low = uvec4(digits_at(firsts, 1), digits_at(firsts, 3), digits_at(firsts, 9), digits_at(firsts, 27));
    const uvec4 high = uvec4(digits_at(firsts, 81), digits_at(lasts, 1), digits_at(lasts, 3), last_quad);
    return uvec2(low.x + 4 * low.y + 16 * low.z + 64 * low.w, high.x + 4 * high.y + 16 * high.z + 64 * high.w);
}

const int ZERO_CODE = 16;
const bool SIGNED_CODES = false, SCALE_PER_HALF = false;
uint block_codes(Block block, uint quad) { return pairs_of(as_pairs(block), quad, 4); }
vec2 block_scales(Block block) { return vec2(half_of(block.scale) / 16); }

#include "lib/codes.glsl"
