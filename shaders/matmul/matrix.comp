#version 450
// ops::Matmul on cooperative matrices, for activations from matmul/narrow. Grid: tokens, outputs.
//
// Weights go from memory straight into matrix elements, with no stop in shared memory. That works because the order
// of a sum is free: a lane decodes whole blocks, and uses a few of their columns in each matrix. The activations are
// picked in the same order. engine/gpu/fragments.h defines the terms and finds the constants for a device.
//
// The steps along a row are dealt out to PARTS *parts*. Each is summed from zero, and they are added up in order. So
// the bits of a result depend on PARTS, but not on how many of them run side by side (SPLIT) and how many in TURNS.
#include "lib/common.glsl"
#include "lib/matrix.glsl"

layout(constant_id = 5) const uint RUN = 4;
layout(constant_id = 6) const uint A_UNITS = 2;
layout(constant_id = 7) const uint A_LINE_LANES = 4;
layout(constant_id = 8) const uint A_LINE_STEP = 8;
layout(constant_id = 9) const uint A_SLOT_LANES = 1;
layout(constant_id = 10) const uint A_SLOT_STEP = 4;
layout(constant_id = 11) const uint B_UNITS = 2;
layout(constant_id = 12) const uint B_LINE_LANES = 4;
layout(constant_id = 13) const uint B_LINE_STEP = 8;
layout(constant_id = 14) const uint B_SLOT_LANES = 1;
layout(constant_id = 15) const uint B_SLOT_STEP = 4;
layout(constant_id = 16) const uint COLUMNS = 32;
layout(constant_id = 17) const bool GATED = false;
layout(constant_id = 18) const uint A_TILES = 2;  // matrices of M outputs in a subgroup; if GATED, half are the gate's
layout(constant_id = 19) const uint B_TILES = 1;  // matrices of N tokens in a subgroup
layout(constant_id = 20) const uint SPLIT = 1;    // subgroups that share out the columns of the same outputs
layout(constant_id = 21) const bool SUBNORMAL = false;  // see matmul/halves.glsl
layout(constant_id = 22) const bool ALIGNED = true;     // the results and the bias can be taken 16 bytes at a time
layout(constant_id = 23) const uint TURNS = 1;
// There is one token, which every workgroup narrows for itself: that is quicker than a dispatch. ALIGNED covers it too.
layout(constant_id = 24) const bool NARROWS = false;
layout(constant_id = 25) const bool NORM = false;  // only if NARROWS

#include "matmul/product.glsl"
#include "matmul/halves.glsl"

const uint SLOTS = K / RUN;  // blocks in one step of the main loop
const uint STEPS = CEIL_DIV(CEIL_DIV(COLUMNS, 32), SLOTS);
const uint OUTPUT_TILES = GATED ? A_TILES / 2 : A_TILES;
const uint PARTS = SPLIT * TURNS;

#include "matmul/slabs.glsl"

// A *panel* is one step's activations for this workgroup. These two count 16-byte vectors.
const uint GROUP = 8 * SLOTS;  // 8 columns of each block, of 8 tokens
const uint OCTET = 4 * GROUP;  // all of those tokens' columns

// The line and the slot of a unit are the sums of a part from its lane and a part from its number.
uvec2 lane_place(uint line_lanes, uint line_step, uint slot_lanes, uint slot_step) {
    return gl_SubgroupInvocationID / uvec2(line_lanes, slot_lanes) % uvec2(line_step, slot_step);
}
uvec2 unit_place(uint unit, uint lines, uint line_step, uint slot_step) {
    return uvec2(unit % (lines / line_step) * line_step, unit / (lines / line_step) * slot_step);
}
uint in_panel(uvec2 place) { return place.x / 8 * OCTET + place.x % 8 * SLOTS + place.y; }

uint first_output, first_token;
float token_scale;  // if NARROWS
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

// Columns 8 * group to 8 * group + 7 of each block. Past the last step, that one stands in.
void prefetch_halves(uint step, uint group) {
    const uint octet = (min(step, STEPS - 1) * args.padded_tokens + first_token) / 8;
    const uvec2 own = lane_place(B_LINE_LANES, B_LINE_STEP, B_SLOT_LANES, B_SLOT_STEP);
    Words4 panel = Words4(advanced(args.source, (octet * OCTET + in_panel(own)) * 16));
    [[unroll]] for (uint j = 0; j < B_TILES; j++) [[unroll]] for (uint unit = 0; unit < B_UNITS; unit++) {
        const uvec2 at = unit_place(unit, N, B_LINE_STEP, B_SLOT_STEP);
        if (NARROWS) {  // the token stands in every line
            next_halves[j * B_UNITS + unit] = slabs[halves_at(min(step, STEPS - 1), group, own.y + at.y)];
        } else {
            next_halves[j * B_UNITS + unit] = panel.at[j * N / 8 * OCTET + in_panel(at) + group * GROUP];
        }
    }
}

// A matrix takes RUN columns of each block, from `start` on.
void multiply_step(uint step) {
    const uint next_step = TURNS == 1 || step + PARTS < STEPS ? step + PARTS : step % PARTS + SPLIT;
    [[unroll]] for (uint i = 0; i < A_TILES * A_UNITS; i++) {
        weights[i] = as_halves(next_weights[i], i / A_UNITS >= OUTPUT_TILES);
    }
    [[unroll]] for (uint start = 0; start < 32; start += RUN) {
        if (start % 8 == 0) {
            [[unroll]] for (uint i = 0; i < B_TILES * B_UNITS; i++) halves[i] = next_halves[i];
            prefetch_halves(start == 24 ? next_step : step, (start / 8 + 1) % 4);
        }
        // By then most of this step's weights have left their registers, and the rest of it outlasts the loads.
        if (start == (B_TILES > 2 ? 24 : 16)) prefetch_weights(next_step);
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
}

#include "matmul/store_sums.glsl"
#include "matmul/totals.glsl"

void main() {
    const uint part = gl_SubgroupID % SPLIT;
    first_output = (WORKGROUP.y * (SUBGROUPS / SPLIT) + gl_SubgroupID / SPLIT) * OUTPUT_TILES * M;
    first_token = WORKGROUP.x * B_TILES * N;

    [[unroll]] for (uint i = 0; i < A_TILES * B_TILES; i++) sums[i] = Sums(0);
    prefetch_weights(part);
    if (NARROWS) {
        token_scale = narrow_token(args.source, args.factors, 0, args.epsilon);
        barrier();
    }
    prefetch_halves(part, 0);
    load_format_tables();
    if (TURNS > 1 && part == 0) clear_totals();
    // With a second call of multiply_step(), even a dead one, NVIDIA's driver makes this kernel several times slower.
    [[dont_unroll]] for (uint turn = 0;; turn++) {
        [[dont_unroll]] for (uint step = turn * SPLIT + part; step < STEPS; step += PARTS) multiply_step(step);
        if (TURNS == 1 || turn + 1 == TURNS) break;
        move_to_totals(part);
    }
    if (TURNS > 1) take_totals(part);
    [[unroll]] for (uint j = 0; j < B_TILES; j++) store_sums(j, part);
}
