// Writing the cache, as ops::CacheLayout::encode() does; follows cache.glsl. Every store is of a whole word that no
// other thread writes.

#include "lib/narrowing.glsl"

// The includer defines this: two neighbouring values of a head, by an index of its own that counts pairs. Two threads
// may ask for one pair, and must get the same bits.
vec2 pair_to_cache(uint index);

const float MAX_QUANTIZED = 65024;

// For F16 and BF16.
uint cached_word(uint type, vec2 x) {
    if (type == F16) return saturated_halves(x);
    const uvec2 bits = floatBitsToUint(x), size = min(bits & 0x7fffffffu, 0x7f7f0000u);
    const uvec2 rounded = (bits & 0x80000000u | size + 0x7fffu + (size >> 16 & 1u)) >> 16;
    return rounded.x | rounded.y << 16 | nan_bits(x);
}

// For F16 and BF16, where any thread can store a pair by itself.
void store_cached_pair(uint type, Address cache, uint cell, uint pair, vec2 x) {
    OutWords(cache).at[cell * HEAD_PAIRS + pair] = cached_word(type, x);
}

struct BlockScale {
    float inverse;
    uint bits;  // a half
};

BlockScale block_scale(uint type, uint first) {
    float extreme = 0;
    bool all_finite = true;
    [[unroll]] for (uint i = 0; i < BLOCK_PAIRS; i++) {
        const vec2 x = pair_to_cache(first + i), bounded = clamp(x, -MAX_QUANTIZED, MAX_QUANTIZED);
        all_finite = all(bvec3(all_finite, finite(x.x), finite(x.y)));
        const float larger = abs(bounded.y) > abs(bounded.x) ? bounded.y : bounded.x;
        extreme = abs(larger) > abs(extreme) ? larger : extreme;
    }
    const float scale = type == Q8_0 ? abs(extreme) / 127 : extreme * -0.125;
    return BlockScale(abs(scale) < 1e-30 ? 0 : 1 / scale, all_finite ? packHalf2x16(vec2(scale, 0)) : NAN_BITS);
}

// One code in each half.
uint encode_pair(uint type, vec2 x, float inverse) {
    const vec2 steps = clamp(x, -MAX_QUANTIZED, MAX_QUANTIZED) * inverse;
    const uvec2 codes = type == Q8_0 ? uvec2(sign(steps) * floor(abs(steps) + 0.5) + 128) : uvec2(min(steps + 8.5, 15));
    return codes.x | codes.y << 16;
}

// Encodes and stores values 32 * block on of a head, up to 32 of them, which are pair_to_cache(first) on. Call it for
// every block of the head, from any threads. Two scales share a word, so an even block also reads the next block's
// pairs, from first + BLOCK_PAIRS on, and stores both scales.
void store_cached_block(uint type, Address cache, uint cell, uint block, uint first) {
    if (!quantized(type)) {
        [[unroll]] for (uint i = 0; i < BLOCK_PAIRS; i++) {
            const uint pair = block * BLOCK_PAIRS + i;
            if (pair < HEAD_PAIRS) store_cached_pair(type, cache, cell, pair, pair_to_cache(first + i));
        }
        return;
    }
    const BlockScale scale = block_scale(type, first);
    const uint in_word = pairs_in_word(type), first_quad = codes_of(type, cell, 4) + block * (4 / in_word);
    uvec4 words = uvec4(0);
    [[unroll]] for (uint i = 0; i < BLOCK_PAIRS; i++) {
        const uint codes = encode_pair(type, pair_to_cache(first + i), scale.inverse);
        words[i / in_word % 4] |= codes << i % in_word * code_bits(type);
        if ((i + 1) % (4 * in_word) != 0) continue;
        OutWords4(cache).at[first_quad + i / (4 * in_word)] = words;
        words = uvec4(0);
    }
    if (block % 2 != 0) return;
    const bool has_next = (block + 1) * BLOCK_PAIRS < HEAD_PAIRS;
    const uint next = block_scale(type, first + (has_next ? BLOCK_PAIRS : 0)).bits;
    OutWords(cache).at[scales_of(type, cell, block)] = scale.bits | next << 16;
}
