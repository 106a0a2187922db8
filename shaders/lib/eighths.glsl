// For IQ1_S and IQ1_M; see engine/quant/iq1.cpp.
const uint ENTRIES = 2048;
#define CODEBOOK_ENTRY uint
#include "lib/codebook.glsl"

const int ZERO_CODE = 16;
const bool SIGNED_CODES = false;

// `high` starts with the top three bits of the octet's index. `minus` is 0 or 1.
uint eighths_of(uint indices, uint high, uint minus, uint quad) {
    const uint entry = codebook[byte_of(indices, quad / 2) | (high & 7) << 8];
    return (entry >> quad % 2 * 2 & 0x18181818u) + (0x09090909u - minus * 0x02020202u);
}

// From the low three bits.
float odd_factor(uint bits) { return float((bits & 7) * 2 + 1); }
