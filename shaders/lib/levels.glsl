// For the formats in which a nibble picks one of 16 levels; see engine/quant/levels.h.
const uint ENTRIES = 256;
#define CODEBOOK_ENTRY uint
#include "lib/codebook.glsl"

uint levels_of(uvec4 neighbours, uint quad) {
    const uint word = neighbours[quad / 2], first = quad % 2 * 2;
    return codebook[byte_of(word, first)] + codebook[byte_of(word, first + 1)] * 256;
}
