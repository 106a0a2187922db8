#version 450
// ops::RotateAndCache. A thread makes two neighbouring values. Grid: the threads of all heads, rows.
#include "lib/common.glsl"

layout(constant_id = 1) const uint HEAD_SIZE = 64;
layout(constant_id = 2) const uint KV_HEADS = 1;  // 0: there is no cache, and no list of pages
layout(constant_id = 3) const uint QUERY_HEADS = 1;
layout(constant_id = 4) const uint KEY_TYPE = 0;
layout(constant_id = 5) const uint VALUE_TYPE = 0;
// At least a head's pairs. With a quantized type it is a multiple of 32, so that two blocks that share a word of scales
// are in one workgroup.
layout(constant_id = 6) const uint HEAD_THREADS = 32;
layout(constant_id = 7) const uint HADAMARD_BLOCK = 1;  // for the heads of a quantized type
#define ROTATION_CONSTANTS 8

layout(push_constant) uniform Args {
    Address qkv, frequencies, coordinates, query_norm, key_norm, queries, keys, values, places, page_lists;
    float magnitude;
    GRID_SLICE;
} args;

const uint OWN_HEADS = (THREADS + HEAD_THREADS - 2) / HEAD_THREADS + 1;  // the most that a workgroup can touch
#include "attention/cache.glsl"
#include "attention/cache_write.glsl"
#include "attention/hadamard.glsl"
#include "attention/rotation.glsl"

uint first_head() { return WORKGROUP.x * THREADS / HEAD_THREADS; }
uint head_at(uint own) { return min(first_head() + own, HEADS - 1); }
vec2 pair_to_cache(uint index) { return staged[index]; }

void store(uint type, Address cache, uint cell, uint pair, vec2 x) {
    if (!quantized(type)) {
        store_cached_pair(type, cache, cell, pair, x);
    } else if (pair % BLOCK_PAIRS == 0) {
        store_cached_block(type, cache, cell, pair / BLOCK_PAIRS, gl_LocalInvocationID.x);
    }
}

void main() {
    const uint row = WORKGROUP.y, head = GLOBAL_THREAD / HEAD_THREADS;
    const uint pair = GLOBAL_THREAD % HEAD_THREADS;
    const bool real = head < HEADS && pair < HEAD_PAIRS;
    const Place place = place_of(row);
    // Looked up first, so that the load overlaps those of the values. It means nothing for a query.
    uint cell = 0;
    if (KV_HEADS > 0) cell = cell_of(place, place.position, (head - QUERY_HEADS) % max(KV_HEADS, 1));
    if (NORM) sum_squares(row);
    vec2 x = make_pair(row, head - first_head(), min(pair, HEAD_PAIRS - 1), place.position);
    if (NORM) {
        barrier();
        x = normalised(head - first_head(), x);
    }
    if (KEY_TYPE >= Q8_0 || VALUE_TYPE >= Q8_0) {
        const vec2 transformed = hadamard(x);
        if (quantized(head < QUERY_HEADS + KV_HEADS ? KEY_TYPE : VALUE_TYPE)) x = transformed;
        staged[gl_LocalInvocationID.x] = x;
        barrier();
    }
    if (!real) return;

    if (KV_HEADS == 0 || head < QUERY_HEADS) {
        const uint index = (row * QUERY_HEADS + head) * HEAD_SIZE + 2 * pair;
        OutFloats(args.queries).at[index] = x.x;
        OutFloats(args.queries).at[index + 1] = x.y;
    } else if (head < QUERY_HEADS + KV_HEADS) {
        store(KEY_TYPE, args.keys, cell, pair, x);
    } else {
        store(VALUE_TYPE, args.values, cell, pair, x);
    }
}
