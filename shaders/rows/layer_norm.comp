#version 450
// ops::LayerNorm. Grid: rows.
#include "lib/common.glsl"
#include "lib/reduce.glsl"

layout(push_constant) uniform Args {
    Address source, weight, bias, result;  // `weight` and `bias` may be absent
    uint width;
    float epsilon;
    GRID_SLICE;
} args;

float value_at(uint index) { return OutFloats(args.source).at[index]; }  // it may be the result too

// Values are taken relative to a typical one, `origin`, so that a large mean costs their sums no bits.
float centred(uint index, float origin, float mean) {
    precise const float value = (value_at(index) - origin) - mean;
    return value;
}

void main() {
    const uint thread = gl_LocalInvocationID.x, start = WORKGROUP.x * args.width;
    const float first = value_at(start), middle = value_at(start + args.width / 2);
    const float origin = clamp(value_at(start + args.width - 1), min(first, middle), max(first, middle));
    float total = 0, squares = 0;
    for (uint i = thread; i < args.width; i += THREADS) total += centred(start + i, origin, 0);
    const float mean = workgroup_sum(total) / args.width;
    for (uint i = thread; i < args.width; i += THREADS) {
        const float x = centred(start + i, origin, mean);
        squares += x * x;
    }
    const float scale = inverse_rms(workgroup_sum(squares), args.width, args.epsilon);
    for (uint i = thread; i < args.width; i += THREADS) {
        float x = centred(start + i, origin, mean) * scale;
        if (args.weight != Address(0)) x *= Floats(args.weight).at[i];
        if (args.bias != Address(0)) x += Floats(args.bias).at[i];
        OutFloats(args.result).at[start + i] = x;
    }
}
