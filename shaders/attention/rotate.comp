#version 450
// ops::RotateAndCache. A thread makes two neighbouring values. Grid: the threads of all heads, rows.
#include "lib/common.glsl"

layout(constant_id = 1) const uint HEAD_SIZE = 64;
layout(constant_id = 2) const uint KV_HEADS = 1;
layout(constant_id = 3) const uint QUERY_HEADS = 1;
layout(constant_id = 4) const uint PAIRS = 32;
layout(constant_id = 5) const bool ADJACENT = true;
layout(constant_id = 6) const bool NORM = false;
layout(constant_id = 7) const uint KEY_TYPE = 0;
layout(constant_id = 8) const uint VALUE_TYPE = 0;
// At least a head's pairs. With a quantized type it is a multiple of 32, so that two blocks that share a word of scales
// are in one workgroup.
layout(constant_id = 9) const uint HEAD_THREADS = 32;

layout(push_constant) uniform Args {
    Address qkv, frequencies, query_norm, key_norm, queries, keys, values, places, page_lists;
    float query_epsilon, key_epsilon, magnitude;
} args;

#include "attention/cache.glsl"
#include "attention/cache_write.glsl"

const uint HEADS = QUERY_HEADS + 2 * KV_HEADS;
const float RADIANS_PER_STEP = 6.28318530718 / 4294967296.0;

shared vec2 staged[THREADS];  // on their way into quantized blocks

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

vec2 make_pair(uint row, uint head, uint pair, uint position) {
    head_start = (row * HEADS + head) * HEAD_SIZE;
    if (head >= QUERY_HEADS + KV_HEADS) {
        return vec2(Floats(args.qkv).at[head_start + 2 * pair], Floats(args.qkv).at[head_start + 2 * pair + 1]);
    }
    if (NORM) {
        // Every thread of the head repeats this sum, from the cache, which spares a barrier.
        float squares = 0;
        for (uint dim = 0; dim < HEAD_SIZE; dim++) {
            const float x = Floats(args.qkv).at[head_start + dim];
            squares += x * x;
        }
        const bool query = head < QUERY_HEADS;
        norm_scale = inverse_rms(squares, HEAD_SIZE, query ? args.query_epsilon : args.key_epsilon);
        norm_weight = query ? args.query_norm : args.key_norm;
    }
    return vec2(rotated(2 * pair, position), rotated(2 * pair + 1, position));
}

vec2 pair_to_cache(uint index) { return staged[index]; }

void store(uint type, Address cache, uint cell, uint pair, vec2 x) {
    if (!quantized(type)) {
        store_cached_pair(type, cache, cell, pair, x);
    } else if (pair % BLOCK_PAIRS == 0) {
        store_cached_block(type, cache, cell, pair / BLOCK_PAIRS, gl_LocalInvocationID.x);
    }
}

void main() {
    const uint row = gl_WorkGroupID.y, head = gl_GlobalInvocationID.x / HEAD_THREADS;
    const uint pair = gl_GlobalInvocationID.x % HEAD_THREADS;
    const bool real = head < HEADS && pair < HEAD_PAIRS;
    const Place place = place_of(row);
    // Looked up first, so that the load overlaps those of the values. It means nothing for a query.
    const uint cell = cell_of(place, place.position, (head - QUERY_HEADS) % KV_HEADS);
    const vec2 x = make_pair(row, min(head, HEADS - 1), min(pair, HEAD_PAIRS - 1), place.position);
    if (KEY_TYPE >= Q8_0 || VALUE_TYPE >= Q8_0) {
        staged[gl_LocalInvocationID.x] = x;
        barrier();
    }
    if (!real) return;

    if (head < QUERY_HEADS) {
        const uint index = (row * QUERY_HEADS + head) * HEAD_SIZE + 2 * pair;
        OutFloats(args.queries).at[index] = x.x;
        OutFloats(args.queries).at[index + 1] = x.y;
    } else if (head < QUERY_HEADS + KV_HEADS) {
        store(KEY_TYPE, args.keys, cell, pair, x);
    } else {
        store(VALUE_TYPE, args.values, cell, pair, x);
    }
}
