// Reading the cache; follows cache.glsl. A *vector* is 8 consecutive values of a head, and needs a HEAD_SIZE that 8
// divides. Loading and converting are apart, so that a load can be issued long before its use.
// An includer that has fp16 arithmetic may define CACHED_HALVES.

// The raw bits of a vector. For F16 and BF16 they are its values. Otherwise x, and y for Q8_0, are the codes, and the
// scale is in z, from bit w up.
uvec4 load_cached(uint type, Address cache, uint cell, uint vector) {
    if (!quantized(type)) return Words4(cache).at[codes_of(type, cell, 4) + vector];
    const uvec2 scale = uvec2(Words(cache).at[scales_of(type, cell, vector / 4)], vector / 4 % 2 * 16);
    if (type == Q8_0) return uvec4(Words2(cache).at[codes_of(type, cell, 2) + vector], scale);
    return uvec4(Words(cache).at[codes_of(type, cell, 1) + vector], 0, scale);
}

// The two codes of a pair, one in each half. `word` is the one that holds them.
uint code_pair(uint type, uint word, uint pair) {
    return word >> pair % pairs_in_word(type) * code_bits(type) & (type == Q8_0 ? 0x00ff00ffu : 0x000f000fu);
}

float zero_code(uint type) { return type == Q8_0 ? 128 : 8; }

// `scale` is in the low half.
vec2 decode_pair(uint type, uint word, uint pair, uint scale) {
    if (type == F16) return unpackHalf2x16(word);
    if (type == BF16) return uintBitsToFloat(uvec2(word << 16, word & 0xffff0000u));
    const uint codes = code_pair(type, word, pair);
    return (vec2(codes & 0xffffu, codes >> 16) - zero_code(type)) * unpackHalf2x16(scale).x;
}

// The values of load_cached()'s bits, as four pairs.
mat4x2 cached_floats(uint type, uvec4 raw) {
    mat4x2 pairs;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        pairs[i] = decode_pair(type, raw[i / pairs_in_word(type)], i, quantized(type) ? raw.z >> raw.w : 0);
    }
    return pairs;
}

#ifdef CACHED_HALVES
// The same as 8 halves. Not for BF16, whose range they lack.
uvec4 cached_halves(uint type, uvec4 raw) {
    if (!quantized(type)) return raw;
    const float16_t scale = unpackFloat2x16(raw.z >> raw.w).x;
    uvec4 halves;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        // Under the exponent of 1024, a code reads as 1024 + code. Multiplying first would round the code away.
        const f16vec2 lifted = unpackFloat2x16(code_pair(type, raw[i / pairs_in_word(type)], i) | 0x64006400u);
        precise const f16vec2 centred = lifted - float16_t(1024 + zero_code(type));
        halves[i] = packFloat2x16(centred * scale);
    }
    return halves;
}
#endif

// Loads and converts two neighbouring values, for any HEAD_SIZE.
vec2 cached_pair(uint type, Address cache, uint cell, uint pair) {
    const uint word = Words(cache).at[codes_of(type, cell, 1) + pair / pairs_in_word(type)], block = pair / BLOCK_PAIRS;
    if (!quantized(type)) return decode_pair(type, word, pair, 0);
    return decode_pair(type, word, pair, Words(cache).at[scales_of(type, cell, block)] >> block % 2 * 16);
}
