#version 450
// ops::Matmul for a token or two, norm included, with subgroups and integer dot products. Grid: tokens, outputs.
//
// A workgroup takes a few tiles of weights. In each *round* a subgroup's lanes hold a few neighbouring blocks of all
// eight rows. They also load one quad each of those blocks' activations, narrow them together and pass them round, so
// nothing waits for another subgroup until the final sum. The norm's scale is applied last.
#extension GL_EXT_integer_dot_product : require
#include "lib/common.glsl"
#include "lib/scaling.glsl"
#include "lib/subgroup.glsl"

layout(constant_id = 2) const uint COLUMNS = 32;
layout(constant_id = 3) const bool ALIGNED = true;
layout(constant_id = 4) const uint GATE = 0;
layout(constant_id = 5) const bool NORM = false;
layout(constant_id = 6) const uint TILES = 2;   // in a pass; if GATED, half of them are the gate's
layout(constant_id = 7) const uint PASSES = 1;  // over 1 only if the activations of all rounds fit the registers
layout(constant_id = 8) const uint TOKENS = 1;

#include "lib/quads.glsl"
#include "matmul/product.glsl"
#include "matmul/dots.glsl"

const uint OUTPUT_TILES = GATED ? TILES / 2 : TILES;
const uint PASS_OUTPUTS = OUTPUT_TILES * TILE_ROWS, OUTPUTS = PASSES * PASS_OUTPUTS;
const uint ROUNDS = CEIL_DIV(BLOCKS, SUBGROUPS * SLOTS);
const uint OWN_RESULTS = CEIL_DIV(TOKENS * OUTPUTS, THREADS);

shared float partial[SUBGROUPS][TOKENS][PASSES * TILES * TILE_ROWS];
shared float partial_squares[SUBGROUPS][TOKENS];

uint first_token, first_output;
Block weights[TILES];
Block next_weights[TILES];
vec4 quads[TOKENS];
vec4 factors;
float sums[TOKENS * TILES];
float squares[TOKENS];

uint first_block(uint round) { return (round * SUBGROUPS + gl_SubgroupID) * SLOTS; }

void prefetch_weights(uint round, uint pass) {
    const uint lane = gl_SubgroupInvocationID;
    [[unroll]] for (uint i = 0; i < TILES; i++) {
        const uint output_index = first_output + pass * PASS_OUTPUTS + i % OUTPUT_TILES * TILE_ROWS + lane / SLOTS;
        next_weights[i] = load_weights(i >= OUTPUT_TILES, output_index, first_block(round) + lane % SLOTS);
    }
}

void prefetch_inputs(uint round) {
    const uint quad = first_block(round) * 8 + gl_SubgroupInvocationID;
    [[unroll]] for (uint t = 0; t < TOKENS; t++) {
        quads[t] = load_quad(args.source, TOKENS == 1 ? first_token : min(first_token + t, args.tokens - 1), quad);
    }
    if (NORM) factors = load_quad(args.factors, 0, quad);
}

void prefetch(uint round) {
    prefetch_inputs(round);
    prefetch_weights(round, 0);
}

void take_weights() {
    [[unroll]] for (uint i = 0; i < TILES; i++) weights[i] = next_weights[i];
}

Activations narrow(uint t) {
    if (NORM) squares[t] += dot(quads[t], quads[t]);
    return share(NORM ? quads[t] * factors : quads[t]);
}

void add_products(uint t, Activations x) {
    [[unroll]] for (uint i = 0; i < TILES; i++) sums[t * TILES + i] += multiply(weights[i], x);
}

void leave_sums(uint pass) {
    const uint lane = gl_SubgroupInvocationID;
    [[unroll]] for (uint t = 0; t < TOKENS; t++) [[unroll]] for (uint i = 0; i < TILES; i++) {
        const float sum = lanes_sum(sums[t * TILES + i], 1, SLOTS);
        if (lane % SLOTS == 0) partial[gl_SubgroupID][t][(pass * TILES + i) * TILE_ROWS + lane / SLOTS] = sum;
        sums[t * TILES + i] = 0;
    }
}

// Loads stand at the end of the loop, where a compiler cannot move some of them behind the wait for the others.
void walk_along_rows() {
    [[dont_unroll]] for (uint next = 1;; next++) {
        take_weights();
        [[unroll]] for (uint t = 0; t < TOKENS; t++) add_products(t, narrow(t));
        if (next >= ROUNDS) break;
        prefetch(next);
    }
    leave_sums(0);
}

// The activations are narrowed once, and the weights are read in the order in which they lie.
void walk_over_tiles() {
    const uint KEPT = PASSES > 1 ? ROUNDS : 1;
    Activations x[KEPT * TOKENS];
    [[unroll]] for (uint round = 0; round < KEPT; round++) {
        if (round > 0) prefetch_inputs(round);
        [[unroll]] for (uint t = 0; t < TOKENS; t++) x[round * TOKENS + t] = narrow(t);
    }
    [[dont_unroll]] for (uint pass = 0; pass < PASSES; pass++) {
        [[unroll]] for (uint round = 0; round < KEPT; round++) {
            take_weights();
            const uint next_pass = pass + (round + 1) / KEPT;
            if (next_pass < PASSES) prefetch_weights((round + 1) % KEPT, next_pass);
            [[unroll]] for (uint t = 0; t < TOKENS; t++) add_products(t, x[round * TOKENS + t]);
        }
        leave_sums(pass);
    }
}

void leave_squares() {
    [[unroll]] for (uint t = 0; t < TOKENS; t++) {
        const float sum = lanes_sum(squares[t], 1, LANES);
        if (gl_SubgroupInvocationID == 0) partial_squares[gl_SubgroupID][t] = sum;
    }
}

// The product of one of the workgroup's outputs, and that of its `up`.
vec2 total_of(uint t, uint i) {
    const uint at = i / PASS_OUTPUTS * TILES * TILE_ROWS + i % PASS_OUTPUTS;
    vec2 total = vec2(0);
    float all_squares = 0;
    [[unroll]] for (uint s = 0; s < SUBGROUPS; s++) {
        total.x += partial[s][t][at];
        if (GATED) total.y += partial[s][t][at + PASS_OUTPUTS];
        if (NORM) all_squares += partial_squares[s][t];
    }
    return NORM ? total * inverse_rms(all_squares, COLUMNS, args.epsilon) : total;
}

void main() {
    const uint thread = gl_SubgroupID * LANES + gl_SubgroupInvocationID;
    first_token = WORKGROUP.x * TOKENS;
    first_output = WORKGROUP.y * OUTPUTS;

    vec2 addends[OWN_RESULTS];
    [[unroll]] for (uint r = 0; r < OWN_RESULTS; r++) {
        const uint i = r * THREADS + thread;
        if (i < TOKENS * OUTPUTS) addends[r] = load_addends(first_token + i / OUTPUTS, first_output + i % OUTPUTS);
    }
    [[unroll]] for (uint i = 0; i < TOKENS * TILES; i++) sums[i] = 0;
    [[unroll]] for (uint t = 0; t < TOKENS; t++) squares[t] = 0;
    prefetch(0);
    load_format_tables();
    if (PASSES == 1) walk_along_rows();
    if (PASSES > 1) walk_over_tiles();
    if (NORM) leave_squares();
    barrier();

    [[unroll]] for (uint r = 0; r < OWN_RESULTS; r++) {
        const uint i = r * THREADS + thread;
        if (i >= TOKENS * OUTPUTS) return;
        const vec2 total = total_of(i / OUTPUTS, i % OUTPUTS);
        store_result(first_token + i / OUTPUTS, first_output + i % OUTPUTS, epilogue(total.x, total.y, addends[r]));
    }
}
