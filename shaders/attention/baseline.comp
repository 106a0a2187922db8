#version 450
// Fused ops::Attention in f32, for any head size. A workgroup takes HEADS queries of one row that share a KV head,
// and goes through their positions a tile at a time: a thread per position for the scores, then a thread per pair of
// the values. Grid: rows, query heads, splits.
#include "lib/common.glsl"

layout(constant_id = 1) const uint HEAD_SIZE = 64;
layout(constant_id = 2) const uint KV_HEADS = 1;
layout(constant_id = 3) const uint GROUP = 1;
layout(constant_id = 4) const uint KEY_TYPE = 0;
layout(constant_id = 5) const uint VALUE_TYPE = 0;
layout(constant_id = 6) const uint HEADS = 1;  // divides GROUP; at most 4
#define SCORING_CONSTANTS 7

#include "attention/flash.glsl"
#include "attention/runs.glsl"

const uint OWN_PAIRS = CEIL_DIV(HEAD_PAIRS, THREADS);

shared vec2 queries[HEADS][HEAD_PAIRS];
shared uint cells[THREADS];
shared vec4 tile[THREADS];  // a component for each head, here and below
shared vec4 sixteenths[16];

// The largest, or the sum, of `tile`.
vec4 reduce_tile(bool largest) {
    const uint thread = gl_LocalInvocationID.x;
    barrier();
    if (thread < 16) {
        vec4 part = tile[thread];
        for (uint i = thread + 16; i < THREADS; i += 16) part = largest ? max(part, tile[i]) : part + tile[i];
        sixteenths[thread] = part;
    }
    barrier();
    vec4 total = sixteenths[0];
    for (uint i = 1; i < 16; i++) total = largest ? max(total, sixteenths[i]) : total + sixteenths[i];
    return total;
}

vec4 products_with(vec2 key, uint pair) {
    vec4 products = vec4(0);
    [[unroll]] for (uint h = 0; h < HEADS; h++) products[h] = dot(key, queries[h][pair]);
    return products;
}

vec4 scores_of(uint cell) {
    vec4 scores = vec4(0);
    if (HEAD_SIZE % 8 == 0) {
        for (uint vector = 0; vector < HEAD_SIZE / 8; vector++) {
            const mat4x2 key = cached_floats(KEY_TYPE, load_cached(KEY_TYPE, args.keys, cell, vector));
            [[unroll]] for (uint i = 0; i < 4; i++) scores += products_with(key[i], 4 * vector + i);
        }
    } else {
        for (uint i = 0; i < HEAD_PAIRS; i++) scores += products_with(cached_pair(KEY_TYPE, args.keys, cell, i), i);
    }
    [[unroll]] for (uint h = 0; h < HEADS; h++) scores[h] = capped(scores[h] * args.scale, 1);
    return scores;
}

// The soft-max and the mix of some positions, for each head.
vec4 largest, sum;
mat2x4 mixed[OWN_PAIRS];

void attend(Place place, uint kv_head, uvec2 range) {
    const uint thread = gl_LocalInvocationID.x;
    vec4 own_sum = vec4(0);
    largest = vec4(LOWEST);
    [[unroll]] for (uint w = 0; w < OWN_PAIRS; w++) mixed[w] = mat2x4(0);
    for (uint start = range.x; start < range.y; start += THREADS) {
        const uint count = min(THREADS, range.y - start);
        barrier();
        vec4 scores = vec4(LOWEST);
        if (thread < count) {
            cells[thread] = cell_of(place, start + thread, kv_head);
            scores = scores_of(cells[thread]);
        }
        tile[thread] = scores;
        const vec4 new_largest = max(largest, reduce_tile(true)), fade = exp(largest - new_largest);
        largest = new_largest;
        tile[thread] = thread < count ? exp(scores - largest) : vec4(0);
        own_sum = own_sum * fade + tile[thread];
        barrier();

        [[unroll]] for (uint w = 0; w < OWN_PAIRS; w++) {
            const uint pair = w * THREADS + thread;
            if (pair >= HEAD_PAIRS) continue;
            mixed[w] = mat2x4(mixed[w][0] * fade, mixed[w][1] * fade);
            for (uint i = 0; i < count; i++) {
                mixed[w] += outerProduct(tile[i], cached_pair(VALUE_TYPE, args.values, cells[i], pair));
            }
        }
    }

    barrier();
    tile[thread] = own_sum;
    sum = reduce_tile(false);
}

// With segments, `split` is one of the workgroup's `segments`.
void store_head(uint h, uint query, uint split, inout Fold fold, uvec2 segments) {
    const float fade = SEGMENTED ? 1 : add_sink(query, split, largest[h], sum[h]);
    if (SEGMENTED) fold_weight(fold, vec2(largest[h], sum[h]), split, segments);
    if (gl_LocalInvocationID.x == 0) store_weight(query, split, largest[h], sum[h]);
    [[unroll]] for (uint w = 0; w < OWN_PAIRS; w++) [[unroll]] for (uint i = 0; i < 2; i++) {
        const uint dim = 2 * (w * THREADS + gl_LocalInvocationID.x) + i;
        if (dim >= HEAD_SIZE) continue;
        if (SEGMENTED) store_segment(fold, query, split, dim, mixed[w][i][h]);
        if (!SEGMENTED) store_mix(query, split, dim, mixed[w][i][h] * fade, sum[h]);
    }
}

void main() {
    const uint row = WORKGROUP.x, split = WORKGROUP.z;
    const uint first_head = WORKGROUP.y * HEADS, first_query = row * KV_HEADS * GROUP + first_head;
    const Place place = place_of(row);
    const uvec2 range = own_range(seen_by(row), split, THREADS);
    if (SEGMENTED && range.x >= range.y) return;
    for (uint i = gl_LocalInvocationID.x; i < HEADS * HEAD_PAIRS; i += THREADS) {
        const uint index = first_query * HEAD_SIZE + 2 * i;
        const vec2 pair = vec2(Floats(args.queries).at[index], Floats(args.queries).at[index + 1]);
        queries[i / HEAD_PAIRS][i % HEAD_PAIRS] = pair;
    }

    const uvec2 segments = SEGMENTED ? segments_of(range) : uvec2(split, split + 1);
    Fold folds[HEADS];
    [[unroll]] for (uint h = 0; h < HEADS; h++) folds[h] = start_fold(first_query + h);
    [[dont_unroll]] for (uint segment = segments.x;; segment++) {
        attend(place, first_head / GROUP, SEGMENTED ? part_in_segment(range, segment) : range);
        [[unroll]] for (uint h = 0; h < HEADS; h++) store_head(h, first_query + h, segment, folds[h], segments);
        if (!SEGMENTED || folds[0].last) break;
    }
}
