#version 450
// Folds the segments that a fused attention kernel left (see segments.glsl). Grid: query heads, rows.
#include "lib/common.glsl"

layout(constant_id = 1) const uint HEAD_SIZE = 64;
layout(constant_id = 2) const uint KV_HEADS = 1;
layout(constant_id = 3) const uint GROUP = 1;
layout(constant_id = 4) const uint KEY_TYPE = 0;
layout(constant_id = 5) const uint VALUE_TYPE = 0;
#define SCORING_CONSTANTS 6

#include "attention/flash.glsl"
#include "attention/runs.glsl"

const uint AT_ONCE = 8;  // segments whose loads overlap

void main() {
    const uint query = WORKGROUP.y * KV_HEADS * GROUP + WORKGROUP.x;
    const uvec2 segments = segments_of(seen_by(WORKGROUP.y));
    for (uint dim = gl_LocalInvocationID.x; dim < HEAD_SIZE; dim += THREADS) {
        Fold fold = start_fold(query);
        vec4 total = vec4(0);
        for (uint start = segments.x; start < segments.y; start += AT_ONCE) {
            vec3 parts[AT_ONCE];  // the weight and the mix
            [[unroll]] for (uint i = 0; i < AT_ONCE; i++) {
                const uint at = query * args.splits + min(start + i, segments.y - 1);
                parts[i].xy = uintBitsToFloat(Words2(args.weights).at[at]);
                parts[i].z = Floats(args.parts).at[at * HEAD_SIZE + dim];
            }
            [[unroll]] for (uint i = 0; i < AT_ONCE; i++) {
                if (start + i >= segments.y) continue;
                fold_weight(fold, parts[i].xy, start + i, segments);
                total = fold_mix(fold, total, parts[i].zzzz);
            }
        }
        OutFloats(args.result).at[query * HEAD_SIZE + dim] = total.x;
    }
}
