#version 450
// ops::SumExperts. Grid: columns, rows.
#include "lib/common.glsl"

layout(push_constant) uniform Args {
    Address weights, source, result;
    uint used, width, residual;
    GRID_SLICE;
} args;

void main() {
    const uint column = GLOBAL_THREAD, row = WORKGROUP.y;
    if (column >= args.width) return;
    float total = 0;
    for (uint s = 0; s < args.used; s++) {
        const uint slot = row * args.used + min(s, args.used - 1);  // a uniform load may run once more than its loop
        total += Floats(args.weights).at[slot] * Floats(args.source).at[slot * args.width + column];
    }
    if (args.residual != 0) total += OutFloats(args.result).at[row * args.width + column];
    OutFloats(args.result).at[row * args.width + column] = total;
}
