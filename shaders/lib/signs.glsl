// For the IQ2 and IQ3 formats; see engine/quant/signs.h. Their codebooks hold ZERO_CODE + magnitude.
#include "lib/codebook.glsl"

const int ZERO_CODE = 64;
const bool SIGNED_CODES = false;

// Restores the signs whose place the top nibble has taken.
uint with_parity(uint entry) {
    const uint stored = entry & 0x0fffffffu;
    uint parity = stored ^ stored << 16;
    parity ^= parity << 8;
    return stored | (parity ^ parity << 4) & 0xf0000000u;
}

uint with_signs(uint codes, uint signs, uint quad) {
    const uint minus = bits_of(signs, quad / 2 + quad % 2 * 4, 0);
    return (codes ^ minus * 0x7f) + minus;
}

// From the low nibble.
float odd_factor(uint bits) { return float((bits & 15) * 2 + 1); }
