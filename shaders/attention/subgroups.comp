#version 450
// Fused ops::Attention in f32, on subgroups, for a head size that 8 divides. Grid: rows, query heads, splits.
//
// A subgroup keeps HEADS queries of one row, which share a KV head, in its registers. SHARERS neighbouring lanes, a
// *crew*, hold a head between them, and have a soft-max of their own over the positions that they take. So nothing
// but scores passes between lanes until the end. A *team* of SPLIT subgroups shares out one row's positions, which
// suits decoding. In a prompt the teams are small, and find each other's keys and values in the cache of their core.
#include "lib/common.glsl"
#include "lib/subgroup.glsl"

layout(constant_id = 2) const uint HEAD_SIZE = 64;
layout(constant_id = 3) const uint KV_HEADS = 1;
layout(constant_id = 4) const uint GROUP = 1;
layout(constant_id = 5) const uint KEY_TYPE = 0;
layout(constant_id = 6) const uint VALUE_TYPE = 0;
layout(constant_id = 7) const uint SPLIT = 1;
layout(constant_id = 8) const uint HEADS = 1;
layout(constant_id = 9) const uint SHARERS = 8;     // a power of two
layout(constant_id = 10) const uint POSITIONS = 1;  // that a crew loads at once
#define SCORING_CONSTANTS 11

#define COUNTS_ROWS
#include "attention/flash.glsl"
#include "attention/runs.glsl"

const uint HEAD_VECTORS = HEAD_SIZE / 8, HEAD_QUADS = HEAD_SIZE / 4, OWN = CEIL_DIV(HEAD_VECTORS, SHARERS);
const uint CREWS = LANES / SHARERS, TEAMS = SUBGROUPS / SPLIT;
const uint STRETCH = CREWS * POSITIONS, ROUND = SPLIT * STRETCH;  // the positions of a subgroup, and of a team
const uint HEAD_SETS = CEIL_DIV(GROUP, HEADS);

shared vec4 left_mixes[SUBGROUPS * HEADS * HEAD_QUADS];
shared vec2 left_weights[SUBGROUPS * HEADS];  // `largest` and `sums`

uint crew, sharer;
mat2x4 queries[HEADS * OWN];
mat2x4 mixes[HEADS * OWN];
float largest[HEADS];
float sums[HEADS];
float odds[HEADS * POSITIONS];  // scores, until weigh()
uint cells[POSITIONS];
uvec4 keys[POSITIONS * OWN];
uvec4 values[POSITIONS * OWN];

// A lane that is left without a vector loads the last again, and has zeros for its part of the queries.
bool has_vector(uint v) { return v * SHARERS + sharer < HEAD_VECTORS; }
uint own_vector(uint v) { return min(v * SHARERS + sharer, HEAD_VECTORS - 1); }

uint kv_head() { return WORKGROUP.y / HEAD_SETS; }
// Within its group. The last set of heads may reach past that.
uint head_of(uint h) { return WORKGROUP.y % HEAD_SETS * HEADS + h; }
uint query_of(uint row, uint h) { return (row * KV_HEADS + kv_head()) * GROUP + min(head_of(h), GROUP - 1); }

mat2x4 as_quads(uint type, uvec4 raw) {
    const mat4x2 pairs = cached_floats(type, raw);
    return mat2x4(pairs[0], pairs[1], pairs[2], pairs[3]);
}

void load_queries(uint row) {
    [[unroll]] for (uint h = 0; h < HEADS; h++) {
        [[unroll]] for (uint v = 0; v < OWN; v++) {
            const uint at = query_of(row, h) * HEAD_QUADS + 2 * own_vector(v);
            const mat2x4 query = mat2x4(Floats4(args.queries).at[at], Floats4(args.queries).at[at + 1]);
            queries[h * OWN + v] = query * float(has_vector(v));
            mixes[h * OWN + v] = mat2x4(0);
        }
        largest[h] = LOWEST;
        sums[h] = 0;
    }
}

// A position past the end reads the last one in its place, and is masked, so stale cells reach no sum.
void find_cells(Place place, uint start, uint end) {
    [[unroll]] for (uint p = 0; p < POSITIONS; p++) {
        cells[p] = cell_of(place, min(start + p * CREWS + crew, end - 1), kv_head());
    }
}

void load_cells() {
    [[unroll]] for (uint i = 0; i < POSITIONS * OWN; i++) {
        keys[i] = load_cached(KEY_TYPE, args.keys, cells[i / OWN], own_vector(i % OWN));
        values[i] = load_cached(VALUE_TYPE, args.values, cells[i / OWN], own_vector(i % OWN));
    }
}

float plus_dot(float sum, vec4 a, vec4 b) { return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum)))); }

void score(uint p, bool seen) {
    float products[HEADS];
    [[unroll]] for (uint v = 0; v < OWN; v++) {
        const mat2x4 key = as_quads(KEY_TYPE, keys[p * OWN + v]);
        [[unroll]] for (uint h = 0; h < HEADS; h++) {
            const mat2x4 query = queries[h * OWN + v];
            products[h] = plus_dot(plus_dot(v == 0 ? 0 : products[h], key[0], query[0]), key[1], query[1]);
        }
    }
    [[unroll]] for (uint h = 0; h < HEADS; h++) {
        const float whole = capped(lanes_sum(products[h], 1, SHARERS) * args.scale, 1);
        odds[h * POSITIONS + p] = seen ? whole : LOWEST;
    }
}

// Precise, since the rounding of a huge score must cancel.
float odds_of(float score, float from) {
    precise const float below = score - from;
    return exp(below);
}

void raise_largest(uint h, float most) {
    const float fade = odds_of(largest[h], most);
    largest[h] = most;
    sums[h] *= fade;
    [[unroll]] for (uint v = 0; v < OWN; v++) mixes[h * OWN + v] *= fade;
}

void weigh(uint h) {
    float most = odds[h * POSITIONS];
    [[unroll]] for (uint p = 1; p < POSITIONS; p++) most = max(most, odds[h * POSITIONS + p]);
    [[dont_flatten]] if (most > largest[h]) raise_largest(h, most);
    const float from = max(largest[h], LOWEST / 2);  // so that a crew which has seen nothing gets no odds
    [[unroll]] for (uint p = 0; p < POSITIONS; p++) {
        odds[h * POSITIONS + p] = odds_of(odds[h * POSITIONS + p], from);
        sums[h] += odds[h * POSITIONS + p];
    }
}

void mix_in(uint p) {
    [[unroll]] for (uint v = 0; v < OWN; v++) {
        const mat2x4 value = as_quads(VALUE_TYPE, values[p * OWN + v]);
        [[unroll]] for (uint h = 0; h < HEADS; h++) mixes[h * OWN + v] += value * odds[h * POSITIONS + p];
    }
}

vec4 crews_sum(vec4 quad) {
    [[unroll]] for (uint bit = SHARERS; bit < LANES; bit *= 2) quad += subgroupShuffleXor(quad, bit);
    return quad;
}

void leave_head(uint h) {
    const uint line = gl_SubgroupID * HEADS + h;
    raise_largest(h, lanes_max(largest[h], SHARERS, LANES));
    const float sum = lanes_sum(sums[h], SHARERS, LANES);
    if (subgroupElect()) left_weights[line] = vec2(largest[h], sum);
    [[unroll]] for (uint i = 0; i < 2 * OWN; i++) {
        const vec4 quad = crews_sum(mixes[h * OWN + i / 2][i % 2]);
        if (crew == 0 && has_vector(i / 2)) left_mixes[line * HEAD_QUADS + 2 * own_vector(i / 2) + i % 2] = quad;
    }
}

void store_quad(uint team, uint h, uint quad) {
    const uint row = WORKGROUP.x * TEAMS + team, first_line = team * SPLIT * HEADS + h;
    if (row >= args.rows || head_of(h) >= GROUP) return;
    float from = LOWEST, sum = 0;
    for (uint s = 0; s < SPLIT; s++) from = max(from, left_weights[first_line + s * HEADS].x);
    vec4 mixed = vec4(0);
    for (uint s = 0; s < SPLIT; s++) {
        const uint line = first_line + s * HEADS;
        const float fade = exp(left_weights[line].x - from);
        sum += left_weights[line].y * fade;
        mixed += left_mixes[line * HEAD_QUADS + quad] * fade;
    }
    const uint query = query_of(row, h);
    mixed *= add_sink(query, WORKGROUP.z, from, sum);
    if (quad == 0) store_weight(query, WORKGROUP.z, from, sum);
    store_mix(query, WORKGROUP.z, quad, mixed, sum);
}

void main() {
    crew = gl_SubgroupInvocationID / SHARERS;
    sharer = gl_SubgroupInvocationID % SHARERS;
    const uint row = min(WORKGROUP.x * TEAMS + gl_SubgroupID / SPLIT, args.rows - 1);
    const Place place = place_of(row);
    const uvec2 range = split_range(seen_by(row), WORKGROUP.z, ROUND);
    load_queries(row);

    uint start = range.x + gl_SubgroupID % SPLIT * STRETCH;
    find_cells(place, start, range.y);
    [[dont_unroll]] for (; start < range.y; start += ROUND) {
        load_cells();
        find_cells(place, start + ROUND, range.y);
        [[unroll]] for (uint p = 0; p < POSITIONS; p++) score(p, start + p * CREWS + crew < range.y);
        [[unroll]] for (uint h = 0; h < HEADS; h++) weigh(h);
        [[unroll]] for (uint p = 0; p < POSITIONS; p++) mix_in(p);
    }

    [[unroll]] for (uint h = 0; h < HEADS; h++) leave_head(h);
    barrier();
    [[dont_unroll]] for (uint i = gl_LocalInvocationID.x; i < TEAMS * HEADS * HEAD_QUADS; i += THREADS) {
        store_quad(i / (HEADS * HEAD_QUADS), i / HEAD_QUADS % HEADS, i % HEAD_QUADS);
    }
}
