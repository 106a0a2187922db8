#version 450
// The norm and the gate that end an ops::DeltaNet, in place on each row's q * M. Grid: value heads, rows.
#include "lib/common.glsl"
#include "lib/reduce.glsl"
#include "delta/layer.glsl"

const uint OWN = CEIL_DIV(HEAD_SIZE, THREADS);

void main() {
    const uint thread = gl_LocalInvocationID.x, first = WORKGROUP.x * HEAD_SIZE, row = WORKGROUP.y;
    const uint start = row * value_width() + first, gates = row * input_width() + channels() + first;
    float own[OWN], squares = 0;
    [[unroll]] for (uint i = 0; i < OWN; i++) {
        const uint dim = i * THREADS + thread;
        own[i] = dim < HEAD_SIZE ? OutFloats(args.result).at[start + dim] : 0;
        squares += own[i] * own[i];
    }
    const float scale = inverse_rms(workgroup_sum(squares), HEAD_SIZE, args.epsilon);
    [[unroll]] for (uint i = 0; i < OWN; i++) {
        const uint dim = i * THREADS + thread;
        if (dim >= HEAD_SIZE) break;
        const float factor = Floats(args.norm_weight).at[dim] * silu(Floats(args.source).at[gates + dim]);
        OutFloats(args.result).at[start + dim] = own[i] * scale * factor;
    }
}
