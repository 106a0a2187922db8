#version 450
// ops::SoftMax. Grid: rows.
#include "lib/common.glsl"
#include "lib/bits.glsl"
#include "lib/reduce.glsl"

layout(push_constant) uniform Args {
    Address source, mask, sinks, result;  // `mask` and `sinks` may be absent
    uint width, heads, queries;
    float scale;
    GRID_SLICE;
} args;

// The bits of a score. The sink's is the one past the end of the row.
uint score_of(uint column) {
    const uint row = WORKGROUP.x;
    // `column - width` is 0. It varies by thread, which keeps the load inside its branch.
    if (column >= args.width) return Words(args.sinks).at[row / args.queries % args.heads + column - args.width];
    uint mask = 0;
    if (args.mask != Address(0)) mask = Words(args.mask).at[row % args.queries * args.width + column];
    const float score = OutFloats(args.source).at[row * args.width + column] * args.scale + uintBitsToFloat(mask);
    return mask == MINUS_INFINITY ? mask : floatBitsToUint(score);
}

float term_of(uint column, float best) {
    const uint bits = score_of(column);
    const float score = uintBitsToFloat(bits);
    return bits == MINUS_INFINITY ? 0 : finite(score) ? exp(score - best) : score;
}

void main() {
    const uint thread = gl_LocalInvocationID.x, scores = args.width + uint(args.sinks != Address(0));
    float best = -3.402823466e38, total = 0;  // not LOWEST: some masks hold the lowest float
    for (uint i = thread; i < scores; i += THREADS) best = max(best, uintBitsToFloat(score_of(i)));
    best = workgroup_max(best);
    for (uint i = thread; i < scores; i += THREADS) total += term_of(i, best);
    total = workgroup_sum(total);
    // The best term is 1, so the total is less only if nothing is visible.
    for (uint i = thread; i < args.width; i += THREADS) {
        store_or_nan(args.result, WORKGROUP.x * args.width + i, finite(total), term_of(i, best) / max(total, 0.5));
    }
}
