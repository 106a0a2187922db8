#version 450
// ops::RotateAndCache. A thread makes two neighbouring values, which is one word of the cache. Grid: words, rows.
#include "lib/common.glsl"

layout(constant_id = 1) const uint HEAD_SIZE = 64;
layout(constant_id = 2) const uint KV_HEADS = 1;
layout(constant_id = 3) const uint QUERY_HEADS = 1;
layout(constant_id = 4) const uint PAIRS = 32;
layout(constant_id = 5) const bool ADJACENT = true;
layout(constant_id = 6) const bool NORM = false;

layout(push_constant) uniform Args {
    Address qkv, frequencies, query_norm, key_norm, queries, keys, values, places, page_lists;
    float query_epsilon, key_epsilon, magnitude;
} args;

#include "attention/cache.glsl"

const uint HEADS = QUERY_HEADS + 2 * KV_HEADS;
const float RADIANS_PER_STEP = 6.28318530718 / 4294967296.0;

uint head_start;
Address norm_weight;
float norm_scale;

float normalised(uint dim) {
    const float x = Floats(args.qkv).at[head_start + dim];
    return NORM ? x * norm_scale * Floats(norm_weight).at[dim] : x;
}

float rotated(uint dim, uint position) {
    if (dim >= 2 * PAIRS) return normalised(dim);
    const uint pair = ADJACENT ? dim / 2 : dim % max(PAIRS, 1);
    const uint first = ADJACENT ? 2 * pair : pair, second = first + (ADJACENT ? 1 : PAIRS);
    const float angle = float(int(position * Words(args.frequencies).at[pair])) * RADIANS_PER_STEP;
    const vec2 turn = dim == first ? vec2(cos(angle), -sin(angle)) : vec2(sin(angle), cos(angle));
    return args.magnitude * dot(turn, vec2(normalised(first), normalised(second)));
}

// NaN stays NaN, which clamp() does not promise.
uint saturated_halves(vec2 x) {
    const uvec2 nan = uvec2(greaterThan(floatBitsToUint(x) & 0x7fffffffu, uvec2(0x7f800000u))) * 0x7fffu;
    return packHalf2x16(clamp(x, -65504, 65504)) | nan.x | nan.y << 16;
}

void main() {
    const uint row = gl_WorkGroupID.y, head = gl_GlobalInvocationID.x / HEAD_WORDS;
    const uint word = gl_GlobalInvocationID.x % HEAD_WORDS;
    if (head >= HEADS) return;
    const Place place = place_of(row);
    head_start = (row * HEADS + head) * HEAD_SIZE;

    if (head >= QUERY_HEADS + KV_HEADS) {
        const vec2 x = vec2(Floats(args.qkv).at[head_start + 2 * word], Floats(args.qkv).at[head_start + 2 * word + 1]);
        const uint cell = cell_of(place, place.position, head - QUERY_HEADS - KV_HEADS);
        OutWords(args.values).at[cell * HEAD_WORDS + word] = saturated_halves(x);
        return;
    }

    const bool query = head < QUERY_HEADS;
    if (NORM) {
        // Every thread of the head repeats this sum, from the cache, which spares a barrier.
        float squares = 0;
        for (uint dim = 0; dim < HEAD_SIZE; dim++) {
            const float x = Floats(args.qkv).at[head_start + dim];
            squares += x * x;
        }
        norm_scale = inverse_rms(squares, HEAD_SIZE, query ? args.query_epsilon : args.key_epsilon);
        norm_weight = query ? args.query_norm : args.key_norm;
    }
    const vec2 x = vec2(rotated(2 * word, place.position), rotated(2 * word + 1, place.position));
    if (query) {
        const uint index = (row * QUERY_HEADS + head) * HEAD_SIZE + 2 * word;
        OutFloats(args.queries).at[index] = x.x;
        OutFloats(args.queries).at[index + 1] = x.y;
    } else {
        const uint cell = cell_of(place, place.position, head - QUERY_HEADS);
        OutWords(args.keys).at[cell * HEAD_WORDS + word] = saturated_halves(x);
    }
}
