// The shared memory of matmul/accumulate.glsl: one array, since even an unused second one costs an H100 1% in batches.
#include "matmul/narrow_token.glsl"

// At the end, each subgroup has a slab of its sums: f32 [subgroup][token][output].
const uint SLAB_STRIDE = A_TILES * M / 4 + 1;  // odd, against bank conflicts
const uint SLAB = N * SLAB_STRIDE;

// Until then, the same place holds the totals of earlier turns: f32 [team][matrix][quad of elements][lane]. A *team* is
// the SPLIT subgroups that have the same outputs.
const uint MATRICES = A_TILES * B_TILES, ELEMENTS = M * N / LANES, OWN_QUADS = CEIL_DIV(ELEMENTS, 4);
const uint TOTALS = TURNS > 1 ? SUBGROUPS / SPLIT * MATRICES * OWN_QUADS * LANES : 0;

// If NARROWS, the token's halves follow, as [step][group][slot], and then the notes of narrow_token().
const uint FIRST_HALVES = TOTALS > SUBGROUPS * SLAB ? TOTALS : SUBGROUPS * SLAB;
const uint FIRST_NOTE = FIRST_HALVES + TOKEN_GROUPS;

shared uvec4 slabs[NARROWS ? FIRST_NOTE + CEIL_DIV(NOTES, 4) : FIRST_HALVES];

uint halves_at(uint step, uint group, uint slot) { return FIRST_HALVES + (step * 4 + group) * SLOTS + slot; }
void store_group(uint block, uint group, uvec4 halves) {
    slabs[halves_at(block / SLOTS, group, block % SLOTS)] = halves;
}
void note(uint index, uint bits) { slabs[FIRST_NOTE + index / 4][index % 4] = bits; }
uint noted(uint index) { return slabs[FIRST_NOTE + index / 4][index % 4]; }
