#version 450
// ops::Blend. A workgroup takes `span` values of a head, which with a norm are all. Grid: spans, heads, rows.
#include "lib/common.glsl"
#include "lib/activations.glsl"
#include "lib/bits.glsl"
#include "lib/reduce.glsl"

layout(push_constant) uniform Args {
    Address source, weight, addend, result;  // `weight` and `addend` may be absent
    Address row_scales;                      // unless `has_row_scales`, it is the source again
    uint width, stride, span, normalises, has_row_scales;
    float epsilon, in_scale, scale, soft_cap;
    GRID_SLICE;
} args;

const uint BATCH = 8;  // values that a thread loads before it waits for any

uint start, end;  // of the head, and of the span within it
float values[BATCH], weights[BATCH], addends[BATCH];

float value_at(Address array, uint index) { return OutFloats(array).at[index]; }  // it may be the result too

void load_batch(uint first) {
    [[unroll]] for (uint b = 0; b < BATCH; b++) {
        const uint i = first + b * THREADS;
        values[b] = i < end ? value_at(args.source, start + i) : 0;
        weights[b] = i < end && args.weight != Address(0) ? Floats(args.weight).at[i] : 1;
        addends[b] = i < end && args.addend != Address(0) ? value_at(args.addend, start + i) : 0;
    }
}

// This thread's, after it has loaded its first batch.
float sum_of_squares(uint first) {
    float squares = 0;
    [[unroll]] for (uint b = 0; b < BATCH; b++) squares += values[b] * values[b];
    for (uint i = first + BATCH * THREADS; i < end; i += THREADS) {
        const float x = value_at(args.source, start + i);
        squares += x * x;
    }
    return squares;
}

void store_batch(uint first, float factor) {
    [[unroll]] for (uint b = 0; b < BATCH; b++) {
        const float x = (values[b] * factor * weights[b] + addends[b]) * args.scale;
        const float capped = args.soft_cap != 0 ? args.soft_cap * safe_tanh(x / args.soft_cap) : x;
        if (first + b * THREADS < end) store_or_nan(args.result, start + first + b * THREADS, finite(x), capped);
    }
}

void main() {
    const uint row = WORKGROUP.z;
    start = row * args.stride + WORKGROUP.y * args.width;
    end = min((WORKGROUP.x + 1) * args.span, args.width);
    uint first = WORKGROUP.x * args.span + gl_LocalInvocationID.x;
    const float row_scale = value_at(args.row_scales, row);
    load_batch(first);
    float factor = args.in_scale * (args.has_row_scales != 0 ? row_scale : 1);
    if (args.normalises != 0) factor *= inverse_rms(workgroup_sum(sum_of_squares(first)), args.width, args.epsilon);
    while (first < end) {
        store_batch(first, factor);
        first += BATCH * THREADS;
        load_batch(first);
    }
}
