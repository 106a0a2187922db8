// The main loop of the products on cooperative matrices, matmul/matrix and experts/matrix.
//
// Weights go from memory straight into matrix elements, with no stop in shared memory. That works because the order
// of a sum is free: a lane decodes whole blocks, and uses a few of their columns in each matrix. The activations are
// picked in the same order.
//
// The steps along a row are dealt out to PARTS *parts*. Each is summed from zero, and they are added up in order. So
// the bits of a result depend on PARTS, but not on how many of them run side by side (SPLIT) and how many in TURNS.
//
// The includer declares the constants that matmul/matrix documents, and has defined load_weights().

// The includer defines these.
float weight_bound(bool up);  // a power of two that no weight's magnitude exceeds
// Fills next_halves with columns 8 * group to 8 * group + 7 of each block. Past the last step, that one stands in.
void prefetch_halves(uint step, uint group);

#include "matmul/halves.glsl"

const uint SLOTS = K / RUN;  // blocks in one step of the main loop
const uint STEPS = CEIL_DIV(CEIL_DIV(COLUMNS, 32), SLOTS);
const uint OUTPUT_TILES = GATED ? A_TILES / 2 : A_TILES;
const uint PARTS = SPLIT * TURNS;

#include "matmul/slabs.glsl"

// A *panel* is one step's activations from matmul/narrow. These two count 16-byte vectors.
const uint GROUP = 8 * SLOTS;  // 8 columns of each block, of 8 tokens
const uint OCTET = 4 * GROUP;  // all of those tokens' columns

uint in_panel(uvec2 place) { return place.x / 8 * OCTET + place.x % 8 * SLOTS + place.y; }

uint first_output, first_token;
Sums sums[A_TILES * B_TILES];
HalfBlock weights[A_TILES * A_UNITS];
Block next_weights[A_TILES * A_UNITS];
uvec4 halves[B_TILES * B_UNITS];
uvec4 next_halves[B_TILES * B_UNITS];

void prefetch_weights(uint step) {
    [[unroll]] for (uint i = 0; i < A_TILES; i++) [[unroll]] for (uint unit = 0; unit < A_UNITS; unit++) {
        const uvec2 at = lane_place(A_LINE_LANES, A_LINE_STEP, A_SLOT_LANES, A_SLOT_STEP) +
                         unit_place(unit, M, A_LINE_STEP, A_SLOT_STEP);
        next_weights[i * A_UNITS + unit] =
            load_weights(i >= OUTPUT_TILES, first_output + i % OUTPUT_TILES * M + at.x, step * SLOTS + at.y);
    }
}

// A matrix takes RUN columns of each block, from `start` on.
void multiply_run(uint start) {
    MatrixB b[B_TILES];
    [[unroll]] for (uint j = 0; j < B_TILES; j++) [[unroll]] for (uint e = 0; e < B_UNITS * RUN; e++) {
        const uint column = start % 8 + e % RUN;
        b[j][e] = unpackFloat2x16(halves[j * B_UNITS + e / RUN][column / 2])[column % 2];
    }
    MatrixA a[A_TILES];
    [[unroll]] for (uint i = 0; i < A_TILES; i++) [[unroll]] for (uint e = 0; e < A_UNITS * RUN; e++) {
        const uint column = start + e % RUN;
        a[i][e] = pair_of(weights[i * A_UNITS + e / RUN], column / 2)[column % 2];
    }
    [[unroll]] for (uint i = 0; i < A_TILES * B_TILES; i++) {
        sums[i] = coopMatMulAdd(a[i / B_TILES], b[i % B_TILES], sums[i]);
    }
}

// Takes the halves that were prefetched, and prefetches these.
void take_halves(uint step, uint group) {
    [[unroll]] for (uint i = 0; i < B_TILES * B_UNITS; i++) halves[i] = next_halves[i];
    prefetch_halves(step, group);
}

void multiply_group(uint group) {
    [[unroll]] for (uint column = 0; column < 8; column += RUN) multiply_run(8 * group + column);
}

// Spelled out, for the same reason as store_all_sums().
void multiply_step(uint step) {
    const uint next_step = TURNS == 1 || step + PARTS < STEPS ? step + PARTS : step % PARTS + SPLIT;
    [[unroll]] for (uint i = 0; i < A_TILES * A_UNITS; i++) {
        weights[i] = as_halves(next_weights[i], i / A_UNITS >= OUTPUT_TILES);
    }
    take_halves(step, 1);
    multiply_group(0);
    take_halves(step, 2);
    multiply_group(1);
    take_halves(step, 3);
    // By then most of this step's weights have left their registers, and the rest of it outlasts the loads.
    if (B_TILES <= 2) prefetch_weights(next_step);
    multiply_group(2);
    take_halves(next_step, 0);
    if (B_TILES > 2) prefetch_weights(next_step);
    multiply_group(3);
}

#include "matmul/totals.glsl"

// Adds all the steps of this subgroup's parts to `sums`. The first one has been prefetched.
void accumulate(uint part) {
    if (TURNS > 1 && part == 0) clear_totals();
    // With a second call of multiply_step(), even a dead one, NVIDIA's driver makes this kernel several times slower.
    [[dont_unroll]] for (uint turn = 0;; turn++) {
        [[dont_unroll]] for (uint step = turn * SPLIT + part; step < STEPS; step += PARTS) multiply_step(step);
        if (TURNS == 1 || turn + 1 == TURNS) break;
        move_to_totals(part);
    }
    if (TURNS > 1) take_totals(part);
}
