#version 450
// Fused ops::Attention on cooperative matrices. Grid: the queries of a run that share a KV head; KV heads and splits;
// runs.
//
// Each subgroup takes M queries, and the workgroup stages KEYS positions at a time for all of them, with zeros past
// the end, so that stale cells of the cache reach no sum.
//
// The soft-max works element by element, in registers, so nothing depends on which lane holds which element. Each
// element is measured from a *floor* that belongs to its query. Only when a score rises too far above that do the
// lanes compare notes through shared memory, where LANES / M neighbours share a query, and raise the floors.
//
// With segments, a query's bits depend on no other query: it has a scale of its own, its floor rises only for its own
// scores, and tiles start at multiples of KEYS.
#extension GL_KHR_shader_subgroup_vote : require
#include "lib/common.glsl"
#include "lib/matrix.glsl"
#include "lib/scaling.glsl"

layout(constant_id = 5) const uint HEAD_SIZE = 64;  // a multiple of 8
layout(constant_id = 6) const uint KV_HEADS = 1;
layout(constant_id = 7) const uint GROUP = 1;
layout(constant_id = 8) const uint KEY_TYPE = 0;  // neither is BF16
layout(constant_id = 9) const uint VALUE_TYPE = 0;
layout(constant_id = 10) const uint KEYS = 32;
#define SCORING_CONSTANTS 11

#define CACHED_HALVES
#include "attention/flash.glsl"

const uint PADDED_SIZE = CEIL_DIV(HEAD_SIZE, 16) * 16;  // with zeros, to whole matrices

// Strides are in 16-byte vectors, and odd, against bank conflicts.
const uint HEAD_VECTORS = HEAD_SIZE / 8, KV_STRIDE = PADDED_SIZE / 8 + 1;
const uint NOTES_STRIDE = (KEYS / 8 > N / 4 ? KEYS / 8 : N / 4) + 1;
const uint STAGED = CEIL_DIV(KEYS * HEAD_VECTORS, THREADS);  // vectors of keys, and of values, that a thread stages
const uint PARTS = LANES / M;

// Scores count doublings. A query's floor is LIFT under the largest score that it had when it was last raised, which
// keeps small odds out of the subnormal halves, as a device may flush those. Odds of 2^CEILING still fit a half.
const float LIFT = 11, CEILING = 15.5;
const float LOG2_E = 1.44269504;

// Keys [KEYS], then values [KEYS]. At the start it holds the queries [SUBGROUPS * M], which are no more.
shared uvec4 staged[2 * KEYS * KV_STRIDE];
shared uvec4 notes[SUBGROUPS * M * NOTES_STRIDE];  // for each query: KEYS odds as halves, or N floats
shared vec2 raises[SUBGROUPS * M];                 // a query's new floor, and the factor by which its sums fade

uint line, part;  // this lane's query within the workgroup, and its share of that query
uvec4 next_keys[STAGED];
uvec4 next_values[STAGED];
MatrixA queries[PADDED_SIZE / K];
Sums scores[KEYS / N];
Sums mixed[PADDED_SIZE / N];
Sums indices;  // of each element: line * N + column
Sums floors, odds_sums;
Sums scales;  // with segments: load_queries() of each element's query
float own_floor;

void store_notes(Sums matrix) { coopMatStore(matrix, notes, gl_SubgroupID * M * NOTES_STRIDE, NOTES_STRIDE, BY_ROW); }
vec4 noted_quad(uint quad) { return uintBitsToFloat(notes[line * NOTES_STRIDE + quad]); }

vec4 load_query(uint query, uint quad) { return Floats4(args.queries).at[query * (HEAD_SIZE / 4) + quad]; }

void clear_padding() {
    for (uint i = gl_LocalInvocationID.x; i < 2 * KEYS; i += THREADS) staged[i * KV_STRIDE + HEAD_VECTORS] = uvec4(0);
    barrier();
}

// Returns the factor that turns this lane's query's products into scores.
float load_queries(uint query) {
    const uint ROUNDS = CEIL_DIV(HEAD_VECTORS, PARTS);
    vec4 quads[2 * ROUNDS];
    uint largest_bits = 0;
    [[unroll]] for (uint i = 0; i < 2 * ROUNDS; i++) {
        quads[i] = load_query(query, 2 * min(i / 2 * PARTS + part, HEAD_VECTORS - 1) + i % 2);
        largest_bits = max(largest_bits, magnitude_bits(quads[i]));
    }
    const Scaling scaling = scaling_for(lanes_max(largest_bits, 1, SEGMENTED ? PARTS : LANES));
    const float scale = scaling.up * args.scale * LOG2_E;
    if (SEGMENTED && part == 0) raises[line].x = scale;
    [[unroll]] for (uint r = 0; r < ROUNDS; r++) {
        const vec4 a = quads[2 * r] * scaling.down, b = quads[2 * r + 1] * scaling.down;
        if (r * PARTS + part < HEAD_VECTORS) {
            staged[line * KV_STRIDE + r * PARTS + part] = pack_halves(a, b);
        }
    }
    [[unroll]] for (uint i = part; i < N / 4; i += PARTS) {
        notes[line * NOTES_STRIDE + i] = floatBitsToUint(line * N + 4 * i + vec4(0, 1, 2, 3));
    }
    subgroup_sync();
    [[unroll]] for (uint i = 0; i < PADDED_SIZE / K; i++) {
        coopMatLoad(queries[i], staged, gl_SubgroupID * M * KV_STRIDE + i * K / 8, KV_STRIDE, BY_ROW);
    }
    coopMatLoad(indices, notes, gl_SubgroupID * M * NOTES_STRIDE, NOTES_STRIDE, BY_ROW);
    [[unroll]] for (uint e = 0; SEGMENTED && e < indices.length(); e++) scales[e] = raises[uint(indices[e]) / N].x;
    return scale;
}

// A position outside the range reads the nearest one in its place, and is masked.
void prefetch_tile(Place place, uint kv_head, uint start, uvec2 range) {
    [[unroll]] for (uint s = 0; s < STAGED; s++) {
        const uint i = s * THREADS + gl_SubgroupID * LANES + gl_SubgroupInvocationID;
        const uint position = min(start + i / HEAD_VECTORS, range.y - 1);
        const uint cell = cell_of(place, SEGMENTED && WINDOW > 0 ? max(position, range.x) : position, kv_head);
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

void clear_sums() {
    [[unroll]] for (uint j = 0; j < PADDED_SIZE / N; j++) mixed[j] = Sums(0);
    own_floor = LOWEST / 2;  // masked scores are LOWEST, and so have odds of 0 from the start
    floors = Sums(own_floor);
    odds_sums = Sums(0);
}

void score_tile(float scale) {
    [[unroll]] for (uint j = 0; j < KEYS / N; j++) scores[j] = Sums(0);
    [[unroll]] for (uint i = 0; i < PADDED_SIZE / K; i++) [[unroll]] for (uint j = 0; j < KEYS / N; j++) {
        MatrixB keys;
        coopMatLoad(keys, staged, j * N * KV_STRIDE + i * K / 8, KV_STRIDE, BY_COLUMN);
        scores[j] = coopMatMulAdd(queries[i], keys, scores[j]);
    }
    [[unroll]] for (uint j = 0; j < KEYS / N; j++) {
        if (!SEGMENTED) scores[j] *= scale;
        [[unroll]] for (uint e = 0; SEGMENTED && e < indices.length(); e++) {
            precise const float score = scores[j][e] * scales[e];  // whether or not a mask follows
            scores[j][e] = score;
        }
    }
    if (SOFT_CAP == 0) return;
    [[unroll]] for (uint j = 0; j < KEYS / N; j++) [[unroll]] for (uint e = 0; e < indices.length(); e++) {
        scores[j][e] = capped(scores[j][e], LOG2_E);
    }
}

// The workgroup's queries are the run's from `first` to `last`. `run` is the run's first position and its end, counted
// from the start of the tile.
void mask_tile(uint first, uint last, ivec2 run) {
    [[unroll]] for (uint e = 0; e < indices.length(); e++) {
        const uint index = uint(indices[e]);
        const ivec2 seen = reach(run.x + int(min(first + index / N, last) / GROUP), run.y) - int(index % N);
        [[unroll]] for (uint j = 0; j < KEYS / N; j++) {
            scores[j][e] = int(j * N) < seen.y ? scores[j][e] : LOWEST;
            if (WINDOW > 0) scores[j][e] = int(j * N) >= seen.x ? scores[j][e] : LOWEST;
        }
    }
}

void raise_floors() {
    Sums tops = scores[0];
    bool too_high = false;
    [[unroll]] for (uint e = 0; e < tops.length(); e++) {
        [[unroll]] for (uint j = 1; j < KEYS / N; j++) tops[e] = max(tops[e], scores[j][e]);
        too_high = too_high || tops[e] - floors[e] > CEILING;
    }
    const bool raise = subgroupAny(too_high);
    if (raise) store_notes(tops);
    subgroup_sync();
    if (raise) {
        vec4 top = vec4(LOWEST);
        [[unroll]] for (uint i = 0; i < N / 4; i += PARTS) top = max(top, noted_quad(min(i + part, N / 4 - 1)));
        const float before = own_floor, best = lanes_max(max(max(top.x, top.y), max(top.z, top.w)), 1, PARTS);
        // Where floats are 16 apart, LIFT would round up past the CEILING.
        own_floor = max(before, abs(best) < 1e7 ? best - LIFT : best);
        const bool stays = SEGMENTED && best - before <= CEILING;
        if (stays) own_floor = before;
        if (part == 0) raises[line] = vec2(own_floor, stays ? 1 : exp2(before - own_floor));
    }
    subgroup_sync();
    if (!raise) return;
    [[unroll]] for (uint e = 0; e < indices.length(); e++) {
        const vec2 raised = raises[uint(indices[e]) / N];
        floors[e] = raised.x;
        odds_sums[e] *= raised.y;
        [[unroll]] for (uint j = 0; j < PADDED_SIZE / N; j++) mixed[j][e] *= raised.y;
    }
}

void note_odds() {
    [[unroll]] for (uint j = 0; j < KEYS / N; j++) {
        Sums odds;
        [[unroll]] for (uint e = 0; e < odds.length(); e++) odds[e] = exp2(scores[j][e] - floors[e]);
        odds_sums += odds;
        coopMatStore(HalfSums(odds), notes, gl_SubgroupID * M * NOTES_STRIDE + j * N / 8, NOTES_STRIDE, BY_ROW);
    }
}

void mix_tile() {
    [[unroll]] for (uint i = 0; i < KEYS / K; i++) {
        MatrixA odds;
        coopMatLoad(odds, notes, gl_SubgroupID * M * NOTES_STRIDE + i * K / 8, NOTES_STRIDE, BY_ROW);
        [[unroll]] for (uint j = 0; j < PADDED_SIZE / N; j++) {
            MatrixB values;
            coopMatLoad(values, staged, (KEYS + i * K) * KV_STRIDE + j * N / 8, KV_STRIDE, BY_ROW);
            mixed[j] = coopMatMulAdd(odds, values, mixed[j]);
        }
    }
}

void share_notes(Sums matrix) {
    subgroup_sync();
    store_notes(matrix);
    subgroup_sync();
}

// With segments, `split` is one of the workgroup's `segments`.
void store_query(uint query, uint split, bool real, inout Fold fold, uvec2 segments) {
    share_notes(odds_sums);
    float sum = 0;
    [[unroll]] for (uint i = 0; i < N / 4; i++) sum += dot(noted_quad(i), vec4(1));
    precise float from = own_floor * (1 / LOG2_E);
    const float fade = SEGMENTED ? 1 : add_sink(query, split, from, sum);
    if (SEGMENTED) fold_weight(fold, vec2(from, sum), split, segments);
    if (real && part == 0) store_weight(query, split, from, sum);
    const uint AT_ONCE = 4, OWN = CEIL_DIV(N / 4, PARTS);  // matrices whose loads overlap; a lane's quads of each
    vec4 earlier[AT_ONCE * OWN];
    [[unroll]] for (uint j = 0; j < PADDED_SIZE / N; j++) {
        if (SEGMENTED && j % AT_ONCE == 0) [[unroll]] for (uint i = 0; i < AT_ONCE * OWN; i++) {
            const uint quad = (j + i / OWN) * N / 4 + i % OWN * PARTS + part;
            earlier[i] = load_earlier(fold, query, min(quad, HEAD_SIZE / 4 - 1));
        }
        share_notes(mixed[j]);
        [[unroll]] for (uint i = 0; i < N / 4; i += PARTS) {
            const uint quad = j * N / 4 + i + part;
            const bool padding = PADDED_SIZE > HEAD_SIZE ? quad >= HEAD_SIZE / 4 : false;
            if (!real || i + part >= N / 4 || padding) continue;
            const vec4 own = noted_quad(i + part);
            if (SEGMENTED) store_segment(fold, query, split, quad, earlier[j % AT_ONCE * OWN + i / PARTS], own);
            if (!SEGMENTED) store_mix(query, split, quad, own * fade, sum);
        }
    }
}

void main() {
    const uint kv_head = WORKGROUP.y % KV_HEADS, split = WORKGROUP.y / KV_HEADS;
    const uint first_row = Words(args.runs).at[2 * WORKGROUP.z];
    const uint count = Words(args.runs).at[2 * WORKGROUP.z + 1] * GROUP;
    // The last queries see the most positions, so they start first.
    const uint first = (WORKGROUPS_X - 1 - WORKGROUP.x) * SUBGROUPS * M;
    if (first >= count) return;

    line = gl_SubgroupID * M + gl_SubgroupInvocationID / PARTS;
    part = gl_SubgroupInvocationID % PARTS;
    const uint index = min(first + line, count - 1);
    const uint query = ((first_row + index / GROUP) * KV_HEADS + kv_head) * GROUP + index % GROUP;
    const Place place = place_of(first_row);
    // Between them, the workgroup's first and last rows see all that the others do.
    const uint run_end = place.position + count / GROUP;
    const uvec2 first_sees = seen_from(place.position + first / GROUP, run_end);
    const uvec2 last_sees = seen_from(place.position + (min(first + SUBGROUPS * M, count) - 1) / GROUP, run_end);
    const uvec2 range = own_range(uvec2(first_sees.x, last_sees.y), split, KEYS);
    if (SEGMENTED && range.x >= range.y) return;

    uint start = SEGMENTED ? range.x / KEYS * KEYS : range.x;
    if (range.x < range.y) prefetch_tile(place, kv_head, start, range);
    if (PADDED_SIZE > HEAD_SIZE) clear_padding();
    const float scale = load_queries(query);
    const uvec2 segments = SEGMENTED ? segments_of(range) : uvec2(split, split + 1);
    Fold fold = start_fold(query);
    [[dont_unroll]] for (uint segment = segments.x;; segment++) {
        clear_sums();
        const uint end = SEGMENTED ? part_in_segment(range, segment).y : range.y;
        [[dont_unroll]] for (; start < end; start += KEYS) {
            barrier();
            stage_tile(range.y - start);
            barrier();
            prefetch_tile(place, kv_head, start + KEYS, range);
            score_tile(scale);
            if (start + KEYS > first_sees.y || start < last_sees.x) {
                mask_tile(first, count - 1, ivec2(uvec2(place.position, run_end) - start));
            }
            raise_floors();
            note_odds();
            subgroup_sync();
            mix_tile();
        }
        store_query(query, segment, first + line < count, fold, segments);
        if (!SEGMENTED || fold.last) break;
    }
}
