#version 450
// ops::Matmul for batches and prompts without cooperative matrices, on what matmul/tiled_input leaves.
// Grid: tokens, outputs.
//
// In each *step* a lane decodes one block of each of TILES rows into its registers, and multiplies them by that block
// of all the workgroup's TOKENS tokens, which are staged in shared memory. A *team* of SPLIT subgroups has the same
// rows and shares out their blocks.
#extension GL_EXT_integer_dot_product : require
#include "lib/common.glsl"
#include "lib/subgroup.glsl"

layout(constant_id = 2) const uint COLUMNS = 32;
layout(constant_id = 3) const uint GATE = 0;
layout(constant_id = 4) const uint SPLIT = 1;
layout(constant_id = 5) const uint TILES = 2;   // at most 4; if GATED, half of them are the gate's
layout(constant_id = 6) const uint TOKENS = 4;  // a multiple of BATCH
layout(constant_id = 7) const uint FORM = 0;    // it must suit the format

#include "matmul/forms.glsl"
#include "matmul/product.glsl"

const uint BATCH = 4;  // tokens past the last are skipped so many at a time
const uint SLOTS = LANES / TILE_ROWS, STEP_BLOCKS = SPLIT * SLOTS, STEPS = CEIL_DIV(BLOCKS, STEP_BLOCKS);
const uint TEAMS = SUBGROUPS / SPLIT, OUTPUT_TILES = GATED ? TILES / 2 : TILES;
const uint TOKEN_VECTORS = STEP_BLOCKS * BLOCK_VECTORS, STEP_VECTORS = TOKENS * TOKEN_VECTORS;
const uint OWN_VECTORS = CEIL_DIV(STEP_VECTORS, THREADS);
const uint SUM_VECTORS = SUBGROUPS * TOKENS * TILE_ROWS;

// A step's activations. At the end, the sums: [subgroup][token][row of a tile], with a component for each tile.
shared uvec4 staged[STEP_VECTORS > SUM_VECTORS ? STEP_VECTORS : SUM_VECTORS];

uint thread, row, slot;  // the slot is this lane's block within a step
Block next_weights[TILES];
uvec4 next_inputs[OWN_VECTORS];
float sums[TOKENS * TILES];

uvec4 staged_vector(uint t, uint vector) { return staged[t * TOKEN_VECTORS + vector * STEP_BLOCKS + slot]; }

#include "matmul/tiled_products.glsl"

uint first_output(uint team) { return (WORKGROUP.y * TEAMS + team) * OUTPUT_TILES * TILE_ROWS; }

void prefetch(uint step) {
    [[unroll]] for (uint i = 0; i < TILES; i++) {
        const uint output_index = first_output(gl_SubgroupID / SPLIT) + i % OUTPUT_TILES * TILE_ROWS + row;
        next_weights[i] = load_weights(i >= OUTPUT_TILES, output_index, step * STEP_BLOCKS + slot);
    }
    const uint first = (WORKGROUP.x * STEPS + step) * STEP_VECTORS;
    [[unroll]] for (uint v = 0; v < OWN_VECTORS; v++) {
        next_inputs[v] = Words4(args.source).at[first + min(v * THREADS + thread, STEP_VECTORS - 1)];
    }
}

void stage_inputs() {
    [[unroll]] for (uint v = 0; v < OWN_VECTORS; v++) {
        if (v * THREADS + thread < STEP_VECTORS) staged[v * THREADS + thread] = next_inputs[v];
    }
}

void leave_sums() {
    [[unroll]] for (uint t = 0; t < TOKENS; t++) {
        vec4 tiles = vec4(0);
        [[unroll]] for (uint i = 0; i < TILES; i++) tiles[i] = lanes_sum(sums[t * TILES + i], 2, 2 * SLOTS);
        if (slot % SLOTS == 0) staged[(gl_SubgroupID * TOKENS + t) * TILE_ROWS + row] = floatBitsToUint(tiles);
    }
}

// `entry` counts as [team][token][row of a tile].
void store_results(uint entry) {
    const uint TEAM_ENTRIES = TOKENS * TILE_ROWS;
    const uint team = entry / TEAM_ENTRIES, within = entry % TEAM_ENTRIES;
    const uint token = WORKGROUP.x * TOKENS + within / TILE_ROWS, first = first_output(team) + within % TILE_ROWS;
    vec2 addends[OUTPUT_TILES];
    [[unroll]] for (uint i = 0; i < OUTPUT_TILES; i++) addends[i] = load_addends(token, first + i * TILE_ROWS);
    vec4 total = vec4(0);
    for (uint s = 0; s < SPLIT; s++) total += uintBitsToFloat(staged[(team * SPLIT + s) * TEAM_ENTRIES + within]);
    [[unroll]] for (uint i = 0; i < OUTPUT_TILES; i++) {
        store_result(token, first + i * TILE_ROWS, epilogue(total[i], total[(i + OUTPUT_TILES) % 4], addends[i]));
    }
}

void main() {
    // Eight lanes load 128 consecutive bytes of weights, and neighbours read the same activations, which halves the
    // cycles that shared memory takes.
    const uint lane = gl_SubgroupInvocationID;
    thread = gl_SubgroupID * LANES + lane;
    row = lane / (2 * SLOTS) * 2 + lane % 2;
    slot = gl_SubgroupID % SPLIT * SLOTS + lane / 2 % SLOTS;
    const uint tokens = args.tokens - WORKGROUP.x * TOKENS;

    [[unroll]] for (uint t = 0; t < TOKENS; t++) [[unroll]] for (uint i = 0; i < TILES; i++) sums[t * TILES + i] = 0;
    prefetch(0);
    load_format_tables();
    [[dont_unroll]] for (uint step = 0; step < STEPS; step++) {
        stage_inputs();
        take_weights();
        if (step + 1 < STEPS) prefetch(step + 1);
        barrier();
        [[unroll]] for (uint first = 0; first < TOKENS; first += BATCH) {
            if (first == 0 || first < tokens) [[unroll]] for (uint t = 0; t < BATCH; t++) multiply(first + t);
        }
        barrier();
    }
    leave_sums();
    barrier();
    [[dont_unroll]] for (uint entry = thread; entry < SUM_VECTORS / SPLIT; entry += THREADS) store_results(entry);
}
