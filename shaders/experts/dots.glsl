// The main loop of the experts' products for few slots, with subgroups and integer dot products as in matmul/one_row.
// A *crew* of SPLIT subgroups takes TILES tiles of one slot's expert, and shares out their blocks.
//
// The includer declares COLUMNS, ALIGNED, TILES and SPLIT, and has the argument `source`.
#include "lib/quads.glsl"
#include "lib/scaling.glsl"
#include "lib/tiles.glsl"
#include "format.glsl"
#include "matmul/dots.glsl"

// The includer defines these, for a row of one of the crew's tiles. Past the edge of the matrix, any row will do.
Spot spot_of(uint tile, uint row, uint block);
// The crew's result is a factor times the product, plus an addend. It may load, since it is asked before the products.
vec2 factor_and_addend(uint tile, uint row);

const uint CREW_ROWS = TILES * TILE_ROWS;
shared float partial[SUBGROUPS * CREW_ROWS];

Block next_weights[TILES];
vec4 next_quad;

// A block past the last column is moved back inside, and then meets activations of zero.
void prefetch(uint input_row, uint round) {
    const uint lane = gl_SubgroupInvocationID, first_block = (round * SPLIT + gl_SubgroupID % SPLIT) * SLOTS;
    next_quad = load_quad(args.source, input_row, first_block * 8 + lane);
    const uint block = first_block + lane % SLOTS;
    const uint inside = min(block / STRIPE, BLOCKS / STRIPE - 1) * STRIPE + block % STRIPE;
    [[unroll]] for (uint i = 0; i < TILES; i++) next_weights[i] = load_block(spot_of(i, lane / SLOTS, inside));
}

// Every thread must call this. Afterwards total_of() has the results of all the crews.
void multiply_slot(uint input_row) {
    const uint lane = gl_SubgroupInvocationID;
    prefetch(input_row, 0);
    vec2 closings[TILES];
    float sums[TILES];
    [[unroll]] for (uint i = 0; i < TILES; i++) {
        closings[i] = factor_and_addend(i, lane / SLOTS);
        sums[i] = 0;
    }
    load_format_tables();

    [[dont_unroll]] for (uint next = 1;; next++) {
        const Activations x = share(next_quad);
        [[unroll]] for (uint i = 0; i < TILES; i++) sums[i] += multiply(next_weights[i], x);
        if (next >= CEIL_DIV(BLOCKS, SPLIT * SLOTS)) break;
        prefetch(input_row, next);
    }
    const bool adds = gl_SubgroupID % SPLIT == SPLIT - 1;
    [[unroll]] for (uint i = 0; i < TILES; i++) {
        const float sum = lanes_sum(sums[i], 1, SLOTS) * closings[i].x + (adds ? closings[i].y : 0);
        if (lane % SLOTS == 0) partial[gl_SubgroupID * CREW_ROWS + i * TILE_ROWS + lane / SLOTS] = sum;
    }
    barrier();
}

// The sum over all crews, for one of their CREW_ROWS.
float total_of(uint row) {
    float total = 0;
    [[unroll]] for (uint s = 0; s < SUBGROUPS; s++) total += partial[s * CREW_ROWS + row];
    return total;
}
