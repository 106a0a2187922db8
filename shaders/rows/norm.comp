#version 450
// ops::Norm. Grid: rows.
#include "lib/common.glsl"
#include "lib/reduce.glsl"

layout(constant_id = 1) const bool PICKS = false;
layout(constant_id = 2) const bool NORMALISES = true;

layout(push_constant) uniform Args {
    Address source, picks, weight, result;
    uint width;
    float epsilon;
    GRID_SLICE;
} args;

// A thread starts several loads before it waits for any.
void copy_row(uint from, uint to) {
    const uint BATCH = 8;
    for (uint first = gl_LocalInvocationID.x; first < args.width; first += BATCH * THREADS) {
        float values[BATCH];
        [[unroll]] for (uint i = 0; i < BATCH; i++) {
            values[i] = Floats(args.source).at[from + min(first + i * THREADS, args.width - 1)];
        }
        [[unroll]] for (uint i = 0; i < BATCH; i++) {
            if (first + i * THREADS < args.width) OutFloats(args.result).at[to + first + i * THREADS] = values[i];
        }
    }
}

void main() {
    const uint row = WORKGROUP.x;
    const uint start = (PICKS ? Words(args.picks).at[row] : row) * args.width;
    if (!NORMALISES) {
        copy_row(start, row * args.width);
        return;
    }
    float squares = 0;
    for (uint i = gl_LocalInvocationID.x; i < args.width; i += THREADS) {
        const float x = Floats(args.source).at[start + i];
        squares += x * x;
    }
    const float scale = inverse_rms(workgroup_sum(squares), args.width, args.epsilon);
    for (uint i = gl_LocalInvocationID.x; i < args.width; i += THREADS) {
        const float x = Floats(args.source).at[start + i];
        OutFloats(args.result).at[row * args.width + i] = x * scale * Floats(args.weight).at[i];
    }
}
