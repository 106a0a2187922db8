#version 450
// Fused ops::Attention on cooperative matrices. Grid: the queries of a run that share a KV head; KV heads and splits;
// runs.
//
// Each subgroup takes M queries, and the workgroup stages KEYS positions at a time for all of them, with zeros past
// the end, so that stale cells of the cache reach no sum. Scores pass through shared memory for the soft-max, where
// LANES / M neighbouring lanes share a query: nothing depends on which lane holds which element of a matrix.
#extension GL_KHR_shader_subgroup_vote : require
#include "lib/common.glsl"
#include "lib/matrix.glsl"
#include "lib/scaling.glsl"

layout(constant_id = 5) const uint HEAD_SIZE = 64;  // a multiple of 16
layout(constant_id = 6) const uint KV_HEADS = 1;
layout(constant_id = 7) const uint GROUP = 1;
layout(constant_id = 8) const uint KEY_TYPE = 0;  // neither is BF16
layout(constant_id = 9) const uint VALUE_TYPE = 0;
layout(constant_id = 10) const uint KEYS = 32;

#define CACHED_HALVES
#include "attention/flash.glsl"

// Strides are in 16-byte vectors, and odd, against bank conflicts.
const uint HEAD_VECTORS = HEAD_SIZE / 8, KV_STRIDE = HEAD_VECTORS + 1;
const uint SCORE_STRIDE = KEYS / 4 + 1, ODDS_STRIDE = KEYS / 8 + 1;
const uint STAGED = CEIL_DIV(KEYS * HEAD_VECTORS, THREADS);  // vectors of keys, and of values, that a thread stages
const uint PARTS = LANES / M, OWN_VECTORS = KEYS / 8 / PARTS;

// Keeps small odds out of the subnormal halves, which a device may flush. It cancels, since their sum has it too.
const float LIFT = 10;

// Keys [KEYS], then values [KEYS]. At the start it holds the queries [SUBGROUPS * M], which are no more.
shared uvec4 staged[2 * KEYS * KV_STRIDE];
shared vec4 scores[SUBGROUPS * M * SCORE_STRIDE];
shared uvec4 odds[SUBGROUPS * M * ODDS_STRIDE];  // exp(score - largest + LIFT), as halves
shared float fades[SUBGROUPS * M];

uint line, part;  // this lane's query within the workgroup, and its share of that query
uvec4 next_keys[STAGED];
uvec4 next_values[STAGED];
MatrixA queries[HEAD_SIZE / K];
Sums mixed[HEAD_SIZE / N];
Sums line_of_element;
float largest = LOWEST, own_sum = 0;

vec4 load_query(uint query, uint quad) { return Floats4(args.queries).at[query * (HEAD_SIZE / 4) + quad]; }

// Returns the factor that turns this query's products into scores.
float load_queries(uint query) {
    const uint ROUNDS = CEIL_DIV(HEAD_VECTORS, PARTS);
    vec4 quads[2 * ROUNDS];
    uint largest_bits = 0;
    [[unroll]] for (uint i = 0; i < 2 * ROUNDS; i++) {
        quads[i] = load_query(query, 2 * min(i / 2 * PARTS + part, HEAD_VECTORS - 1) + i % 2);
        largest_bits = max(largest_bits, magnitude_bits(quads[i]));
    }
    const Scaling scaling = scaling_for(lanes_max(largest_bits, 1, PARTS));
    [[unroll]] for (uint r = 0; r < ROUNDS; r++) {
        const vec4 a = quads[2 * r] * scaling.down, b = quads[2 * r + 1] * scaling.down;
        if (r * PARTS + part < HEAD_VECTORS) {
            staged[line * KV_STRIDE + r * PARTS + part] = pack_halves(a, b);
        }
    }
    [[unroll]] for (uint i = part; i < N / 4; i += PARTS) scores[line * SCORE_STRIDE + i] = vec4(line);
    subgroup_sync();
    [[unroll]] for (uint i = 0; i < HEAD_SIZE / K; i++) {
        coopMatLoad(queries[i], staged, gl_SubgroupID * M * KV_STRIDE + i * K / 8, KV_STRIDE, BY_ROW);
    }
    coopMatLoad(line_of_element, scores, gl_SubgroupID * M * SCORE_STRIDE, SCORE_STRIDE, BY_ROW);
    return scaling.up * args.scale;
}

// A position past `end` reads the last one in its place, and stage_tile() drops it.
void prefetch_tile(Place place, uint kv_head, uint start, uint end) {
    [[unroll]] for (uint s = 0; s < STAGED; s++) {
        const uint i = s * THREADS + gl_SubgroupID * LANES + gl_SubgroupInvocationID;
        const uint cell = cell_of(place, min(start + i / HEAD_VECTORS, end - 1), kv_head);
        next_keys[s] = load_cached(KEY_TYPE, args.keys, cell, i % HEAD_VECTORS);
        next_values[s] = load_cached(VALUE_TYPE, args.values, cell, i % HEAD_VECTORS);
    }
}

void stage_tile(uint count) {
    [[unroll]] for (uint s = 0; s < STAGED; s++) {
        const uint i = s * THREADS + gl_SubgroupID * LANES + gl_SubgroupInvocationID, key = i / HEAD_VECTORS;
        if (key >= KEYS) continue;
        staged[key * KV_STRIDE + i % HEAD_VECTORS] = cached_halves(KEY_TYPE, next_keys[s]);
        const uvec4 values = cached_halves(VALUE_TYPE, next_values[s]);
        staged[(KEYS + key) * KV_STRIDE + i % HEAD_VECTORS] = key < count ? values : uvec4(0);
    }
}

void score_tile() {
    [[unroll]] for (uint j = 0; j < KEYS / N; j++) {
        Sums products = Sums(0);
        [[unroll]] for (uint i = 0; i < HEAD_SIZE / K; i++) {
            MatrixB keys;
            coopMatLoad(keys, staged, j * N * KV_STRIDE + i * K / 8, KV_STRIDE, BY_COLUMN);
            products = coopMatMulAdd(queries[i], keys, products);
        }
        coopMatStore(products, scores, gl_SubgroupID * M * SCORE_STRIDE + j * N / 4, SCORE_STRIDE, BY_ROW);
    }
}

// Turns scores into odds, for a query that sees the first `visible` keys of the tile (which may be under 0).
// Returns the factor by which its earlier sums must fade.
float weigh_tile(float scale, int visible) {
    vec4 own[2 * OWN_VECTORS];
    bvec4 seen[2 * OWN_VECTORS];
    float new_largest = largest;
    [[unroll]] for (uint i = 0; i < 2 * OWN_VECTORS; i++) {
        const uint quad = part * 2 * OWN_VECTORS + i;
        seen[i] = lessThan(int(4 * quad) + ivec4(0, 1, 2, 3), ivec4(visible));
        own[i] = mix(vec4(LOWEST), scores[line * SCORE_STRIDE + quad] * scale, seen[i]);
        new_largest = max(new_largest, max(max(own[i].x, own[i].y), max(own[i].z, own[i].w)));
    }
    new_largest = lanes_max(new_largest, 1, PARTS);
    const float fade = new_largest == largest ? 1 : exp(largest - new_largest);
    largest = new_largest;
    own_sum *= fade;
    [[unroll]] for (uint v = 0; v < OWN_VECTORS; v++) {
        const vec4 a = mix(vec4(0), exp(own[2 * v] - largest + LIFT), seen[2 * v]);
        const vec4 b = mix(vec4(0), exp(own[2 * v + 1] - largest + LIFT), seen[2 * v + 1]);
        own_sum += dot(a + b, vec4(1));
        odds[line * ODDS_STRIDE + part * OWN_VECTORS + v] = pack_halves(a, b);
    }
    if (part == 0) fades[line] = fade;
    return fade;
}

void mix_tile(bool faded) {
    if (faded) {
        [[unroll]] for (uint e = 0; e < line_of_element.length(); e++) {
            const float fade = fades[uint(line_of_element[e])];
            [[unroll]] for (uint j = 0; j < HEAD_SIZE / N; j++) mixed[j][e] *= fade;
        }
    }
    [[unroll]] for (uint i = 0; i < KEYS / K; i++) {
        MatrixA weights;
        coopMatLoad(weights, odds, gl_SubgroupID * M * ODDS_STRIDE + i * K / 8, ODDS_STRIDE, BY_ROW);
        [[unroll]] for (uint j = 0; j < HEAD_SIZE / N; j++) {
            MatrixB values;
            coopMatLoad(values, staged, (KEYS + i * K) * KV_STRIDE + j * N / 8, KV_STRIDE, BY_ROW);
            mixed[j] = coopMatMulAdd(weights, values, mixed[j]);
        }
    }
}

void store_query(uint query, uint split, bool real) {
    const float sum = lanes_sum(own_sum, 1, PARTS);
    if (real && part == 0) store_weight(query, split, largest, sum);
    [[unroll]] for (uint j = 0; j < HEAD_SIZE / N; j++) {
        subgroup_sync();
        coopMatStore(mixed[j], scores, gl_SubgroupID * M * SCORE_STRIDE, SCORE_STRIDE, BY_ROW);
        subgroup_sync();
        [[unroll]] for (uint i = 0; i < N / 4; i += PARTS) {
            if (real && i + part < N / 4) {
                store_mix(query, split, j * N / 4 + i + part, scores[line * SCORE_STRIDE + i + part], sum);
            }
        }
    }
}

void main() {
    const uint kv_head = gl_WorkGroupID.y % KV_HEADS, split = gl_WorkGroupID.y / KV_HEADS;
    const uint first_row = Words(args.runs).at[2 * gl_WorkGroupID.z];
    const uint count = Words(args.runs).at[2 * gl_WorkGroupID.z + 1] * GROUP;
    // The last queries see the most positions, so they start first.
    const uint first = (gl_NumWorkGroups.x - 1 - gl_WorkGroupID.x) * SUBGROUPS * M;
    if (first >= count) return;

    line = gl_SubgroupID * M + gl_SubgroupInvocationID / PARTS;
    part = gl_SubgroupInvocationID % PARTS;
    const uint index = min(first + line, count - 1);
    const uint query = ((first_row + index / GROUP) * KV_HEADS + kv_head) * GROUP + index % GROUP;
    const Place place = place_of(first_row);
    const uint position = place.position + index / GROUP;
    const uvec2 range = split_range(place.position + (min(first + SUBGROUPS * M, count) - 1) / GROUP + 1, split, KEYS);
    const bool has_queries = first + gl_SubgroupID * M < count;  // the other subgroups only help to stage

    if (range.x < range.y) prefetch_tile(place, kv_head, range.x, range.y);
    const float scale = load_queries(query);
    [[unroll]] for (uint j = 0; j < HEAD_SIZE / N; j++) mixed[j] = Sums(0);
    [[dont_unroll]] for (uint start = range.x; start < range.y; start += KEYS) {
        barrier();
        stage_tile(range.y - start);
        barrier();
        if (start + KEYS < range.y) prefetch_tile(place, kv_head, start + KEYS, range.y);
        if (has_queries) score_tile();
        subgroup_sync();
        const float fade = has_queries ? weigh_tile(scale, int(position + 1 - start)) : 1;
        subgroup_sync();
        if (has_queries) mix_tile(subgroupAny(fade != 1));
    }
    store_query(query, split, first + line < count);
}
