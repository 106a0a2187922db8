// Between the turns of matmul/accumulate.glsl, sums wait in shared memory as *totals*. Every lane keeps to its own
// elements, so it does not matter which those are.

uint own_totals(uint matrix, uint quad) {
    return ((gl_SubgroupID / SPLIT * MATRICES + matrix) * OWN_QUADS + quad) * LANES + gl_SubgroupInvocationID;
}

// No bound may depend on an outer loop, or the sums would leave their registers.
#define FOR_OWN_TOTALS(i, q) \
    [[unroll]] for (uint i = 0; i < MATRICES; i++) [[unroll]] for (uint q = 0; q < OWN_QUADS; q++)
#define FOR_QUAD(e) [[unroll]] for (uint e = 0; e < (ELEMENTS < 4 ? ELEMENTS : 4); e++)

void clear_totals() {
    FOR_OWN_TOTALS(i, q) slabs[own_totals(i, q)] = uvec4(0);
}

// A team's subgroups add their sums one after another, and start again from zero.
void move_to_totals(uint part) {
    [[dont_unroll]] for (uint p = 0; p < SPLIT; p++) {
        if (p == part) FOR_OWN_TOTALS(i, q) {
            vec4 totals = uintBitsToFloat(slabs[own_totals(i, q)]);
            FOR_QUAD(e) totals[e] += sums[i][4 * q + e];
            slabs[own_totals(i, q)] = floatBitsToUint(totals);
        }
        if (SPLIT > 1) barrier();
    }
    [[unroll]] for (uint i = 0; i < MATRICES; i++) sums[i] = Sums(0);
}

// The totals join the first part of the last turn, and the slabs are free.
void take_totals(uint part) {
    if (part == 0) FOR_OWN_TOTALS(i, q) {
        const vec4 totals = uintBitsToFloat(slabs[own_totals(i, q)]);
        FOR_QUAD(e) sums[i][4 * q + e] += totals[e];
    }
    barrier();
}
