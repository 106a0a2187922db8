// Decoding a block of weights to halves, for matmul/accumulate.glsl. This arithmetic competes with the matrix products
// for the same cores, so every instruction counts.
//
// With SUBNORMAL, a code is masked out of its word and read as it lies: a subnormal half, code / 2^24. The scale makes
// up for that, and fits a half only because weights are counted in a unit that leaves every scale under 2^-9.
// Otherwise the code gets an exponent, and a subtraction takes the leading 1 away again.

#ifdef QUANTIZED

// What a half of 1 stands for, in the weights or in those of `up`. No scale exceeds the bound over UNSIGNED_ZERO,
// or over 8 in a format with a minimum.
float weight_unit(bool up) {
    return SUBNORMAL ? weight_bound(up) * (512.0 / max(UNSIGNED_ZERO, 8)) : 1;
}

// weight = code * scale + offset. The two of each are for the block's halves if SCALE_PER_HALF; otherwise for codes
// from bit 0 and from bit 4 of a half.
struct HalfBlock {
    Block bits;
    f16vec2 scales;
    f16vec2 offsets;
};

f16vec2 narrowed(vec2 x) { return unpackFloat2x16(packHalf2x16(x)); }

HalfBlock as_halves(Block block, bool up) {
    const vec2 scales = block_scales(block);
    if (!SUBNORMAL) {
        if (SCALE_PER_HALF) return HalfBlock(block, narrowed(scales), narrowed(-block_minimums(block)));
        const f16vec2 both = narrowed(vec2(scales.x, -block_minimums(block).x));
        return HalfBlock(block, both.xx, both.yy);
    }
    const float in_units = uintBitsToFloat(0x7f000000u - floatBitsToUint(weight_unit(up)));  // exactly its inverse
    const vec2 lifts = vec2(1 << 24, 1 << (SCALE_PER_HALF ? 24 : 20)) * in_units;
    const vec2 offsets = UNSIGNED_ZERO != 0 ? scales * UNSIGNED_ZERO : block_minimums(block);
    return HalfBlock(block, narrowed(scales * lifts), narrowed(offsets * -in_units));
}

// The two codes that `mask` picks. Under `exponent` they would read as base + code. An instruction can hold only one
// literal, so args.zero keeps the exponent in a register, and the AND and the OR are one instruction.
f16vec2 codes_in(uint word, uint mask, uint exponent, int base) {
    if (SUBNORMAL) return unpackFloat2x16(word & mask);
    precise const f16vec2 codes = unpackFloat2x16(word & mask | exponent + args.zero) - float16_t(base + UNSIGNED_ZERO);
    return codes;
}

// Weights 2 * pair and 2 * pair + 1.
f16vec2 pair_of(HalfBlock block, uint pair) {
#ifdef ONLY_NIBBLES
    const uint word = block.bits.nibbles[pair / 4] >> pair % 2 * 8, which = pair / 2 % 2;
    const f16vec2 codes =
        which == 0 ? codes_in(word, 0x000f000fu, 0x64006400u, 1024) : codes_in(word, 0x00f000f0u, 0x54005400u, 64);
#else
    const uint word = unsigned_codes(block.bits, pair / 2) >> pair % 2 * 8, which = SCALE_PER_HALF ? pair / 8 : 0;
    const f16vec2 codes = codes_in(word, 0x00ff00ffu, 0x64006400u, 1024);
#endif
    return fma(codes, f16vec2(block.scales[which]), f16vec2(block.offsets[which]));
}

#else

#define HalfBlock Block

float weight_unit(bool up) { return 1; }

HalfBlock as_halves(Block block, bool up) { return block; }

f16vec2 pair_of(HalfBlock block, uint pair) {
    const vec4 quad = block_quad(block, pair / 2);
    return f16vec2(pair % 2 == 0 ? quad.xy : quad.zw);
}

#endif
