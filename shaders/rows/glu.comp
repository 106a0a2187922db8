#version 450
// ops::Glu. Grid: columns, rows.
#include "lib/common.glsl"
#include "lib/activations.glsl"
#include "lib/bits.glsl"

layout(push_constant) uniform Args {
    Address gate, up, result;  // `up` is `gate` again unless `gated`
    uint width, stride, up_stride, activation, gated;
    float limit, up_offset;
    GRID_SLICE;
} args;

void main() {
    const uint column = GLOBAL_THREAD, row = WORKGROUP.y;
    if (column >= args.width) return;
    const float gate = OutFloats(args.gate).at[row * args.stride + column];  // either may be the result too
    const float up = OutFloats(args.up).at[row * args.up_stride + column];
    const float factor = args.gated != 0 ? clamp(up, -args.limit, args.limit) + args.up_offset : 1;
    store_or_nan(args.result, row * args.width + column, finite(gate) && finite(up),
                 activate(args.activation, min(gate, args.limit)) * factor);
}
