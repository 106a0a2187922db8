#version 450
// Adds one to a counter, and leaves the new count at `report` too. One workgroup.
#include "lib/common.glsl"

layout(push_constant) uniform Args {
    Address counter, report;
    GRID_SLICE;
} args;

void main() {
    if (gl_LocalInvocationID.x != 0) return;
    const uint count = OutWords(args.counter).at[0] + 1;
    OutWords(args.counter).at[0] = count;
    OutWords(args.report).at[0] = count;
}
