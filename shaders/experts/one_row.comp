#version 450
// ops::ExpertMatmul for few slots, with subgroups and integer dot products as in matmul/one_row. A workgroup takes
// OUTPUTS rows of one slot's expert, and its subgroups share out the blocks. Grid: slots, outputs.
#extension GL_EXT_integer_dot_product : require
#include "lib/common.glsl"
#include "lib/bits.glsl"
#include "lib/scaling.glsl"
#include "lib/subgroup.glsl"

layout(constant_id = 2) const uint COLUMNS = 32;
layout(constant_id = 3) const bool ALIGNED = true;
layout(constant_id = 4) const uint TILES = 2;

#include "experts/product.glsl"
#include "matmul/dots.glsl"

const uint OUTPUTS = TILES * TILE_ROWS;
shared float partial[SUBGROUPS * OUTPUTS];

uint first_stacked_row;
Block next_weights[TILES];
vec4 next_quad;

// A spot past the edge of the matrix is moved back inside. Past the last column it then meets activations of zero,
// and past the last row its product is dropped.
void prefetch(uint round) {
    const uint lane = gl_SubgroupInvocationID, first_block = (round * SUBGROUPS + gl_SubgroupID) * SLOTS;
    next_quad = load_quad(args.source, WORKGROUP.x / args.slots_per_input, first_block * 8 + lane);
    const uint block = first_block + lane % SLOTS;
    const uint inside = min(block / STRIPE, BLOCKS / STRIPE - 1) * STRIPE + block % STRIPE;
    [[unroll]] for (uint i = 0; i < TILES; i++) {
        const uint row = min(first_stacked_row + i * TILE_ROWS + lane / SLOTS - args.first_row, args.weight_rows - 1);
        next_weights[i] = load_block(Spot(args.weights, row / TILE_ROWS * args.tile_bytes, inside, row % TILE_ROWS));
    }
}

void main() {
    const uint lane = gl_SubgroupInvocationID, slot = WORKGROUP.x, expert = expert_of(slot);
    first_stacked_row = stacked_row_of(expert, WORKGROUP.y * OUTPUTS);
    prefetch(0);
    load_format_tables();

    float sums[TILES];
    [[unroll]] for (uint i = 0; i < TILES; i++) sums[i] = 0;
    [[dont_unroll]] for (uint next = 1;; next++) {
        const Activations x = share(next_quad);
        [[unroll]] for (uint i = 0; i < TILES; i++) sums[i] += multiply(next_weights[i], x);
        if (next >= CEIL_DIV(BLOCKS, SUBGROUPS * SLOTS)) break;
        prefetch(next);
    }
    [[unroll]] for (uint i = 0; i < TILES; i++) {
        const float sum = lanes_sum(sums[i], 1, SLOTS);
        if (lane % SLOTS == 0) partial[gl_SubgroupID * OUTPUTS + i * TILE_ROWS + lane / SLOTS] = sum;
    }
    barrier();

    for (uint i = gl_SubgroupID * LANES + lane; i < OUTPUTS; i += THREADS) {
        float total = 0;
        [[unroll]] for (uint s = 0; s < SUBGROUPS; s++) total += partial[s * OUTPUTS + i];
        const uint column = WORKGROUP.y * OUTPUTS + i;
        if (is_ours(expert, column)) store_product(slot, expert, column, total);
    }
}
