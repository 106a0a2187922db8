#version 450
// Combines the splits that a fused attention kernel left (see flash.glsl). Grid: queries.
#include "lib/common.glsl"

layout(push_constant) uniform Args {
    Address parts, weights, result;
    uint splits;  // at most THREADS
    uint head_size;
    GRID_SLICE;
} args;

shared vec2 weights[THREADS];
shared float shares[THREADS];

void main() {
    const uint thread = gl_LocalInvocationID.x, query = WORKGROUP.x, first = query * args.splits;
    if (thread < args.splits) weights[thread] = uintBitsToFloat(Words2(args.weights).at[first + thread]);
    barrier();
    float largest = LOWEST;
    for (uint split = 0; split < args.splits; split++) largest = max(largest, weights[split].x);
    shares[thread] = thread < args.splits ? exp(weights[thread].x - largest) * weights[thread].y : 0;
    barrier();

    // Eight loads at a time, so that their latencies overlap.
    for (uint dim = thread; dim < args.head_size; dim += THREADS) {
        float mixed = 0, sum = 0;
        for (uint start = 0; start < args.splits; start += 8) {
            [[unroll]] for (uint i = 0; i < 8; i++) {
                const uint split = min(start + i, args.splits - 1);
                mixed += shares[start + i] * Floats(args.parts).at[(first + split) * args.head_size + dim];
                sum += shares[start + i];
            }
        }
        OutFloats(args.result).at[query * args.head_size + dim] = mixed / sum;
    }
}
