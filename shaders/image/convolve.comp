#version 450
// ops::Conv2d. A thread takes one patch and FILTERS filters. The workgroup goes through a patch's values THREADS at a
// time, and shares their weights and their places. Grid: patches, filters.
#include "lib/common.glsl"
#include "image/slide.glsl"

layout(constant_id = 1) const bool HALF_WEIGHTS = false;
layout(constant_id = 2) const bool BIAS = false;

layout(push_constant) uniform Args {
    Address images, weights, bias, result;
    Slide height, width;
    uint channels, filters, patches;
    GRID_SLICE;
} args;

const uint FILTERS = 16, QUADS = FILTERS / 4;

shared vec4 weights[QUADS][THREADS];
shared uvec3 taps[THREADS];  // x, y and channel

float weight_at(uint index) {
    return HALF_WEIGHTS ? unpackHalf2x16(Words(args.weights).at[index / 2])[index % 2] : Floats(args.weights).at[index];
}

// Past the last filter, that one stands in.
void stage(uint value, uint values) {
    const uint thread = gl_LocalInvocationID.x;
    [[unroll]] for (uint i = 0; i < FILTERS; i++) {
        weights[i / 4][thread][i % 4] = weight_at(min(WORKGROUP.y * FILTERS + i, args.filters - 1) * values + value);
    }
    const uint x = take_digit(value, args.width.taps), y = take_digit(value, args.height.taps);
    taps[thread] = uvec3(x, y, value);
}

void main() {
    const uint values = args.channels * args.height.taps * args.width.taps;
    uint image = min(GLOBAL_THREAD, args.patches - 1);
    const uint out_x = take_digit(image, args.width.outputs), out_y = take_digit(image, args.height.outputs);

    vec4 sums[QUADS];
    [[unroll]] for (uint q = 0; q < QUADS; q++) sums[q] = vec4(0);
    for (uint start = 0; start < values; start += THREADS) {
        barrier();
        stage(min(start + gl_LocalInvocationID.x, values - 1), values);
        barrier();
        for (uint i = 0; i < min(THREADS, values - start); i++) {
            const uint x = input_of(args.width, out_x, taps[i].x), y = input_of(args.height, out_y, taps[i].y);
            const uint line = (image * args.channels + taps[i].z) * args.height.inputs + y;
            const bool inside = x < args.width.inputs && y < args.height.inputs;
            const float pixel = inside ? Floats(args.images).at[line * args.width.inputs + x] : 0;
            [[unroll]] for (uint q = 0; q < QUADS; q++) sums[q] += pixel * weights[q][i];
        }
    }

    if (GLOBAL_THREAD >= args.patches) return;
    [[unroll]] for (uint i = 0; i < FILTERS; i++) {
        const uint own = WORKGROUP.y * FILTERS + i;
        const float bias = BIAS ? Floats(args.bias).at[min(own, args.filters - 1)] : 0;
        const uint index = ((image * args.filters + own) * args.height.outputs + out_y) * args.width.outputs + out_x;
        if (own < args.filters) OutFloats(args.result).at[index] = sums[i / 4][i % 4] + bias;
    }
}
