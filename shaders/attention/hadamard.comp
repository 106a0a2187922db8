#version 450
// ops::Hadamard. A thread takes two neighbouring values. Grid: pairs of columns, rows.
#include "lib/common.glsl"

layout(constant_id = 1) const uint HADAMARD_BLOCK = 64;

layout(push_constant) uniform Args {
    Address data;
    uint width;
    GRID_SLICE;
} args;

#include "attention/hadamard.glsl"

void main() {
    const uint column = 2 * GLOBAL_THREAD, index = WORKGROUP.y * args.width + column;
    const bool real = column < args.width;
    OutFloats data = OutFloats(args.data);
    vec2 x = vec2(0);
    if (real) x = vec2(data.at[index], data.at[index + 1]);
    x = hadamard(x);
    if (!real) return;
    data.at[index] = x.x;
    data.at[index + 1] = x.y;
}
