// Ends a quantized decoder. In such a format, weight = scale * (code - ZERO_CODE) - minimum. The decoder supplies
//   int ZERO_CODE                0 if there are minimums or signed codes; otherwise a power of two from 8 to 64
//   bool SIGNED_CODES            otherwise they are below 128
//   bool SCALE_PER_HALF          otherwise both scales are equal, and so are both minimums
//   uint block_codes(Block, q)   the codes of weights 4q + (0, 2, 1, 3), a byte each
//   vec2 block_scales(Block)     of the first 16 weights and of the last
//   vec2 block_minimums(Block)   likewise, if it defines MINIMUMS
// and defines ONLY_NIBBLES if Block.nibbles is all of the codes. Narrow codes are shifted up, for matmul/halves.glsl.
#define QUANTIZED

#ifndef CODEBOOK_ENTRY
void load_format_tables() {}
#endif

#ifndef MINIMUMS
vec2 block_minimums(Block block) { return vec2(0); }
#endif

// As bytes without a sign, in which UNSIGNED_ZERO stands for zero.
uint unsigned_codes(Block block, uint quad) { return block_codes(block, quad) ^ (SIGNED_CODES ? 0x80808080u : 0); }
const int UNSIGNED_ZERO = ZERO_CODE + (SIGNED_CODES ? 128 : 0);

vec4 block_quad(Block block, uint quad) {
    const vec4 codes = vec4(uvec4(unsigned_codes(block, quad)) >> uvec4(0, 16, 8, 24) & 0xff);
    return block_scales(block)[quad / 4] * (codes - UNSIGNED_ZERO) - block_minimums(block)[quad / 4];
}
