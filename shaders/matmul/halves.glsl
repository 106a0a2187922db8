// Decoding a block of weights to halves, for matmul/matrix. This arithmetic competes with the matrix products for the
// same cores, so every instruction counts.

#ifdef QUANTIZED

struct HalfBlock {
    Block bits;
    f16vec2 factors;  // the two scales if SCALE_PER_HALF, else the scale and minus the minimum
};

HalfBlock as_halves(Block block) {
    const vec2 factors = SCALE_PER_HALF ? block_scales(block) : vec2(block_scales(block).x, -block_minimum(block));
    return HalfBlock(block, unpackFloat2x16(packHalf2x16(factors)));
}

// Under the exponent of a half `base`, the bits of `mask` read as base + code. An instruction can hold only one
// literal, so args.zero keeps the exponent in a register, and the AND and the OR are one instruction.
f16vec2 centred_codes(uint word, uint mask, uint exponent, int base) {
    precise const f16vec2 codes = unpackFloat2x16(word & mask | exponent + args.zero) - float16_t(base + UNSIGNED_ZERO);
    return codes;
}

// Weights 2 * pair and 2 * pair + 1.
f16vec2 pair_of(HalfBlock block, uint pair) {
#ifdef ONLY_NIBBLES
    const uint word = block.bits.nibbles[pair / 4] >> pair % 2 * 8;
    const f16vec2 codes = pair / 2 % 2 == 0 ? centred_codes(word, 0x000f000fu, 0x64006400u, 1024)
                                            : centred_codes(word, 0x00f000f0u, 0x54005400u, 64);
#else
    const uint word = unsigned_codes(block.bits, pair / 2) >> pair % 2 * 8;
    const f16vec2 codes = centred_codes(word, 0x00ff00ffu, 0x64006400u, 1024);
#endif
    return SCALE_PER_HALF ? codes * block.factors[pair / 8] : fma(codes, block.factors.xx, block.factors.yy);
}

#else

#define HalfBlock Block

HalfBlock as_halves(Block block) { return block; }

f16vec2 pair_of(HalfBlock block, uint pair) {
    const vec4 quad = block_quad(block, pair / 2);
    return f16vec2(pair % 2 == 0 ? quad.xy : quad.zw);
}

#endif
