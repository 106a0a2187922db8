// The arithmetic of matmul/tiled. take_weights() decodes `next_weights`, and multiply() adds their products with one
// token to `sums`.

#ifdef QUANTIZED

ivec4 codes[TILES * 2];  // of each half, as signed bytes
ivec4 pairs[TILES];      // if PAIRED: the bytes of nibbles, less 128
vec2 scales[TILES];
vec2 minimums[TILES];

void take_weights() {
    [[unroll]] for (uint i = 0; i < TILES; i++) {
        const Block block = next_weights[i];
        [[unroll]] for (uint q = 0; q < 8; q++) {
            const uint bytes = block_codes(block, q), centred = bytes + (128 - ZERO_CODE) * 0x01010101u ^ 0x80808080u;
            codes[2 * i + q / 4][q % 4] = int(FORM == PAIRED || ZERO_CODE == 0 ? bytes : centred);
        }
#ifdef ONLY_NIBBLES
        pairs[i] = ivec4(block.nibbles ^ 0x80808080u);
#endif
        scales[i] = block_scales(block);
        minimums[i] = block_minimums(block);
    }
}

int plus_dots(int sum, ivec4 a, ivec4 b) {
    return sum + dotPacked4x8EXT(a.x, b.x) + dotPacked4x8EXT(a.y, b.y) + dotPacked4x8EXT(a.z, b.z) +
           dotPacked4x8EXT(a.w, b.w);
}

void multiply(uint t) {
    const ivec4 high0 = ivec4(staged_vector(t, 0)), high1 = ivec4(staged_vector(t, 1));
    const ivec4 low0 = ivec4(staged_vector(t, 2)), low1 = ivec4(staged_vector(t, 3));
    const uvec4 note_bits = staged_vector(t, BLOCK_VECTORS - 1);
    const vec4 notes = uintBitsToFloat(note_bits);
    [[unroll]] for (uint i = 0; i < TILES; i++) {
        const ivec4 first = codes[2 * i], second = codes[2 * i + 1];
        float product;
        if (SCALE_PER_HALF) {
            product = scales[i].x * plus_dots(plus_dots(0, first, high0) << 8, first, low0) +
                      scales[i].y * plus_dots(plus_dots(0, second, high1) << 8, second, low1);
        } else {
            const int high = plus_dots(plus_dots(0, first, high0), second, high1) << 8;
            const int offset = 128 * int(note_bits.w) - ZERO_CODE * int(note_bits.z);
            if (FORM == PAIRED) product = scales[i].x * plus_dots(high + offset, pairs[i], low0);
            if (FORM == WIDE) product = scales[i].x * plus_dots(plus_dots(high, first, low0), second, low1);
        }
        sums[t * TILES + i] += product * notes.x;
#ifdef MINIMUMS
        sums[t * TILES + i] -= SCALE_PER_HALF ? dot(minimums[i], notes.zw) : minimums[i].x * notes.y;
#endif
    }
}

#else

vec4 quads[TILES * 8];

void take_weights() {
    [[unroll]] for (uint i = 0; i < TILES * 8; i++) quads[i] = block_quad(next_weights[i / 8], i % 8);
}

void multiply(uint t) {
    [[unroll]] for (uint q = 0; q < 8; q++) {
        const vec4 x = uintBitsToFloat(staged_vector(t, q));
        [[unroll]] for (uint i = 0; i < TILES; i++) {
            const vec4 w = quads[8 * i + q];
            sums[t * TILES + i] = fma(w.w, x.w, fma(w.z, x.z, fma(w.y, x.y, fma(w.x, x.x, sums[t * TILES + i]))));
        }
    }
}

#endif
