#version 450
// ops::Matmul on cooperative matrices, for activations from matmul/narrow. Grid: tokens, outputs.
//
// Weights go from memory straight into matrix elements, with no stop in shared memory. That works because the order
// of a sum is free: a lane decodes whole blocks, and uses a few of their columns in each matrix. The activations are
// picked in the same order. engine/gpu/fragments.h defines the terms and finds the constants for a device.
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

#include "matmul/product.glsl"

const uint SLOTS = K / RUN;  // blocks in one step of the main loop
const uint STEPS = CEIL_DIV(BLOCKS, SLOTS);
const uint OUTPUT_TILES = GATED ? A_TILES / 2 : A_TILES;

// The line and the slot of one of this lane's units.
uvec2 place(uint unit, uint lines, uint line_lanes, uint line_step, uint slot_lanes, uint slot_step) {
    const uint lane = gl_SubgroupInvocationID, own_lines = lines / line_step;
    return uvec2(lane / line_lanes % line_step + unit % own_lines * line_step,
                 lane / slot_lanes % slot_step + unit / own_lines * slot_step);
}
uvec2 a_place(uint unit) { return place(unit, M, A_LINE_LANES, A_LINE_STEP, A_SLOT_LANES, A_SLOT_STEP); }
uvec2 b_place(uint unit) { return place(unit, N, B_LINE_LANES, B_LINE_STEP, B_SLOT_LANES, B_SLOT_STEP); }

// Weights 2 * pair and 2 * pair + 1.
f16vec2 block_pair(Block block, uint pair) {
#ifdef QUANTIZED
    // A byte under the bits 0x64 is the half 1024 + byte.
    const uint biased = (unsigned_codes(block, pair / 2) >> pair % 2 * 8 & 0x00ff00ffu) | 0x64006400u;
    const f16vec2 codes = unpackFloat2x16(biased) - float16_t(1024 + UNSIGNED_ZERO);
    return fma(codes, f16vec2(block_scales(block)[pair / 8]), f16vec2(-block_minimum(block)));
#else
    const vec4 quad = block_quad(block, pair / 2);
    return f16vec2(pair % 2 == 0 ? quad.xy : quad.zw);
#endif
}

uint first_output, first_token;
Sums sums[A_TILES * B_TILES];
Block weights[A_TILES * A_UNITS];
Block next_weights[A_TILES * A_UNITS];
uvec4 halves[B_TILES * B_UNITS];

void prefetch_weights(uint step) {
    [[unroll]] for (uint i = 0; i < A_TILES; i++) [[unroll]] for (uint unit = 0; unit < A_UNITS; unit++) {
        const uvec2 at = a_place(unit);
        next_weights[i * A_UNITS + unit] =
            load_weights(i >= OUTPUT_TILES, first_output + i % OUTPUT_TILES * M + at.x, step * SLOTS + at.y);
    }
}

// Columns 8 * group to 8 * group + 7 of each block in this step.
void load_activations(uint step, uint group) {
    [[unroll]] for (uint j = 0; j < B_TILES; j++) [[unroll]] for (uint unit = 0; unit < B_UNITS; unit++) {
        const uvec2 at = b_place(unit);
        const uint tile = first_token / 8 + (j * N + at.x) / 8;
        halves[j * B_UNITS + unit] =
            Words4(args.source).at[(((tile * STEPS + step) * 4 + group) * 8 + at.x % 8) * SLOTS + at.y];
    }
}

// A matrix takes RUN columns of each block, from `start` on.
void multiply_step(uint step) {
    [[unroll]] for (uint start = 0; start < 32; start += RUN) {
        if (start % 8 == 0) load_activations(step, start / 8);
        MatrixB b[B_TILES];
        [[unroll]] for (uint j = 0; j < B_TILES; j++) [[unroll]] for (uint e = 0; e < B_UNITS * RUN; e++) {
            const uint column = start % 8 + e % RUN;
            b[j][e] = unpackFloat2x16(halves[j * B_UNITS + e / RUN][column / 2])[column % 2];
        }
        MatrixA a[A_TILES];
        [[unroll]] for (uint i = 0; i < A_TILES; i++) [[unroll]] for (uint e = 0; e < A_UNITS * RUN; e++) {
            const uint column = start + e % RUN;
            a[i][e] = block_pair(weights[i * A_UNITS + e / RUN], column / 2)[column % 2];
        }
        [[unroll]] for (uint i = 0; i < A_TILES * B_TILES; i++) {
            sums[i] = coopMatMulAdd(a[i / B_TILES], b[i % B_TILES], sums[i]);
        }
    }
}

const uint SLAB_STRIDE = A_TILES * M + 4;  // padded against bank conflicts
const uint SLAB = N * SLAB_STRIDE;
shared float slabs[SUBGROUPS * SLAB];  // [subgroup][token][output]

// Adds up the split parts of each product, N tokens at a time, and applies the epilogue.
void store_sums(uint part) {
    [[dont_unroll]] for (uint round = 0; round < B_TILES && first_token + round * N < args.tokens; round++) {
        // An index that is not a constant would move the sums out of registers, for the whole kernel.
        [[unroll]] for (uint j = 0; j < B_TILES; j++) [[unroll]] for (uint i = 0; i < A_TILES; i++) {
            if (j == round) {
                coopMatStore(sums[i * B_TILES + j], slabs, gl_SubgroupID * SLAB + i * M, SLAB_STRIDE, BY_COLUMN);
            }
        }
        barrier();
        const uint OUTPUTS = OUTPUT_TILES * M;
        [[unroll]] for (uint start = 0; start < N * OUTPUTS; start += SPLIT * LANES) {
            const uint i = start + part * LANES + gl_SubgroupInvocationID;
            const uint token = first_token + round * N + i / OUTPUTS;
            if (i >= N * OUTPUTS || token >= args.tokens) continue;
            vec2 total = vec2(0);
            [[unroll]] for (uint p = 0; p < SPLIT; p++) {
                const uint index = (gl_SubgroupID - part + p) * SLAB + i / OUTPUTS * SLAB_STRIDE + i % OUTPUTS;
                total += vec2(slabs[index], GATED ? slabs[index + OUTPUTS] : 0);
            }
            total *= Floats(args.factors).at[token];
            store_product(token, first_output + i % OUTPUTS, total.x, total.y);
        }
        barrier();
    }
}

void main() {
    const uint part = gl_SubgroupID % SPLIT;
    first_output = (gl_WorkGroupID.y * (SUBGROUPS / SPLIT) + gl_SubgroupID / SPLIT) * OUTPUT_TILES * M;
    first_token = gl_WorkGroupID.x * B_TILES * N;

    [[unroll]] for (uint i = 0; i < A_TILES * B_TILES; i++) sums[i] = Sums(0);
    prefetch_weights(part);
    [[dont_unroll]] for (uint step = part; step < STEPS; step += SPLIT) {
        [[unroll]] for (uint i = 0; i < A_TILES * A_UNITS; i++) weights[i] = next_weights[i];
        prefetch_weights(step + SPLIT);
        multiply_step(step);
    }
    store_sums(part);
}
