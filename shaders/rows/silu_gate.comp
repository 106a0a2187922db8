#version 450
// ops::SiluGate. Grid: columns, rows.
#include "lib/common.glsl"

layout(push_constant) uniform Args {
    Address source, result;
    uint width;
    GRID_SLICE;
} args;

void main() {
    const uint column = GLOBAL_THREAD, row = WORKGROUP.y;
    if (column >= args.width) return;
    const uint gate = 2 * row * args.width + column;
    OutFloats(args.result).at[row * args.width + column] =
        silu(Floats(args.source).at[gate]) * Floats(args.source).at[gate + args.width];
}
