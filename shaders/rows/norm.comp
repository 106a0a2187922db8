#version 450
// ops::Norm. Grid: rows.
#include "lib/common.glsl"
#include "lib/reduce.glsl"

layout(constant_id = 1) const bool PICKS = false;

layout(push_constant) uniform Args {
    Address source, picks, weight, result;
    uint width;
    float epsilon;
} args;

void main() {
    const uint row = gl_WorkGroupID.x;
    const uint start = (PICKS ? Words(args.picks).at[row] : row) * args.width;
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
