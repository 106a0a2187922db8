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

float value_at(Address array, uint index) { return OutFloats(array).at[index]; }  // it may be the result too

void main() {
    const uint row = WORKGROUP.z, start = row * args.stride + WORKGROUP.y * args.width;
    const uint first = WORKGROUP.x * args.span + gl_LocalInvocationID.x;
    const uint end = min((WORKGROUP.x + 1) * args.span, args.width);
    const float row_scale = value_at(args.row_scales, row);
    float factor = args.in_scale * (args.has_row_scales != 0 ? row_scale : 1);
    if (args.normalises != 0) {
        float squares = 0;
        for (uint i = first; i < end; i += THREADS) {
            const float x = value_at(args.source, start + i);
            squares += x * x;
        }
        factor *= inverse_rms(workgroup_sum(squares), args.width, args.epsilon);
    }
    for (uint i = first; i < end; i += THREADS) {
        float x = value_at(args.source, start + i) * factor;
        if (args.weight != Address(0)) x *= Floats(args.weight).at[i];
        if (args.addend != Address(0)) x += value_at(args.addend, start + i);
        x *= args.scale;
        const float capped = args.soft_cap != 0 ? args.soft_cap * safe_tanh(x / args.soft_cap) : x;
        store_or_nan(args.result, start + i, finite(x), capped);
    }
}
