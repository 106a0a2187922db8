#version 450
// Fused ops::Attention for runs of one row, on cooperative matrices, with the rotation before it and the merge of
// splits after it: at small depths each dispatch costs more than its work. Grid: splits; KV heads and sets of N
// queries; rows.
//
// Every subgroup takes pages of its own, for all the queries that read one KV head. Keys and values are the left
// operands, so that the few queries fill the narrow side of a matrix. They pass through the subgroup's own slab of
// shared memory, as the scores do: nothing depends on which lane holds which element of a matrix.
#extension GL_KHR_shader_subgroup_vote : require
#include "lib/common.glsl"
#include "lib/matrix.glsl"
#include "lib/scaling.glsl"

layout(constant_id = 5) const uint HEAD_SIZE = 64;  // a multiple of 16
layout(constant_id = 6) const uint KV_HEADS = 1;
layout(constant_id = 7) const uint GROUP = 1;
layout(constant_id = 8) const uint KEY_TYPE = 0;  // neither is BF16
layout(constant_id = 9) const uint VALUE_TYPE = 0;
layout(constant_id = 10) const bool ROTATE = false;  // needs F16
#define ROTATION_CONSTANTS 11
#define SCORING_CONSTANTS 17

layout(push_constant) uniform Args {
    Address qkv;  // without ROTATE, the queries alone
    Address frequencies, coordinates, query_norm, key_norm, keys, values, places, page_lists, sinks, result;
    Address parts, arrivals;  // see attention/combine.glsl
    float magnitude, scale;
    GRID_SLICE;
} args;

const uint QUERY_HEADS = KV_HEADS * GROUP;
const uint QUERIES = GROUP < N ? GROUP : N;
const uint OWN_HEADS = ROTATE ? QUERIES + 2 : QUERIES;
#define CACHED_HALVES
#include "attention/cache.glsl"
#include "attention/cache_read.glsl"
#include "attention/cache_write.glsl"
#include "attention/rotation.glsl"
#include "attention/scoring.glsl"

const uint HEAD_VECTORS = HEAD_SIZE / 8, HEAD_QUADS = HEAD_SIZE / 4;
const uint OWN_VECTORS = CEIL_DIV(PAGE_TOKENS * HEAD_VECTORS, LANES);  // of a page's keys, and of its values
const uint PARTS = LANES / N;                                          // neighbouring lanes that share a query
const uint OWN_PAIRS = PAGE_TOKENS / 2 / PARTS;                        // of a query's scores

// Whether the registers hold the next page's keys and its values. Otherwise the two take turns.
const bool FETCHES_BOTH = OWN_VECTORS <= 8;
const uint FIRST_VALUE = FETCHES_BOTH ? OWN_VECTORS : 0;

// A slab holds queries [N], keys or values [PAGE_TOKENS] as halves, and at the end mixed values [N] as floats.
// Rows are padded by 16 bytes, against bank conflicts.
const uint HALVES_STRIDE = HEAD_VECTORS + 1, FLOATS_STRIDE = HEAD_QUADS + 1;
const uint SLAB = N > 8 ? N * FLOATS_STRIDE : PAGE_TOKENS * HALVES_STRIDE;
const uint SCORE_STRIDE = PAGE_TOKENS / 2 + 2, ODDS_STRIDE = PAGE_TOKENS / 2 + 4;

// Keeps small odds out of the subnormal halves, which a device may flush. It cancels, since their sum has it too.
const float LIFT = 10;

shared uvec4 slabs[SUBGROUPS * SLAB];
shared vec2 scores[SUBGROUPS * N * SCORE_STRIDE];
shared uint odds[SUBGROUPS * N * ODDS_STRIDE];  // exp(score - largest + LIFT), as halves
shared vec2 weights[SUBGROUPS * N];             // a query's fade; at the end, its largest score and its sum
shared vec2 made[QUERIES * HEAD_PAIRS];         // the queries
shared uint fresh[2 * HEAD_PAIRS];              // if ROTATE: the row's own key and value, as the cache holds them

uint row, kv_head, first_query, slab;
uint first_seen;  // the row's first position
uint end;         // of the positions that this split loads
uint line, part;  // this lane's query among the workgroup's [subgroup][N], and its share of that query
Place place;
uvec4 fetched[(FETCHES_BOTH ? 2 : 1) * OWN_VECTORS];
MatrixB queries[HEAD_SIZE / K];
Sums mixed[HEAD_SIZE / M];  // [dimension][query]
Sums line_of_element;
float largest = LOWEST, own_sum = 0;

#include "attention/combine.glsl"

vec2 pair_to_cache(uint index) { return vec2(0); }  // only quantized types ask

const uint MADE_PAIRS = OWN_HEADS * HEAD_PAIRS, OWN_MADE = CEIL_DIV(MADE_PAIRS, THREADS);
vec2 pairs[OWN_MADE];

// The queries, and if ROTATE the key and the value.
uint head_at(uint own) {
    return own < QUERIES ? kv_head * GROUP + min(first_query + own, GROUP - 1)
                         : QUERY_HEADS + (own - QUERIES) * KV_HEADS + kv_head;
}

uint made_pair(uint round) { return min(round * THREADS + gl_LocalInvocationID.x, MADE_PAIRS - 1); }

void make_heads() {
    if (NORM) sum_squares(row);
    [[unroll]] for (uint r = 0; r < OWN_MADE; r++) {
        const uint own = made_pair(r) / HEAD_PAIRS, pair = made_pair(r) % HEAD_PAIRS;
        const uint given = (row * QUERY_HEADS + head_at(own)) * HEAD_PAIRS + pair;
        pairs[r] = ROTATE ? make_pair(row, own, pair, place.position) : uintBitsToFloat(Words2(args.qkv).at[given]);
    }
}

void normalise_heads() {
    barrier();
    [[unroll]] for (uint r = 0; r < OWN_MADE; r++) pairs[r] = normalised(made_pair(r) / HEAD_PAIRS, pairs[r]);
}

// With `stores`, this is the one workgroup that appends the KV head to the cache.
void share_heads(bool stores, uint cell) {
    [[unroll]] for (uint r = 0; r < OWN_MADE; r++) {
        const uint i = r * THREADS + gl_LocalInvocationID.x, past_queries = i - QUERIES * HEAD_PAIRS;
        if (i < QUERIES * HEAD_PAIRS) {
            made[i] = pairs[r];
        } else if (ROTATE && i < MADE_PAIRS) {
            fresh[past_queries] = cached_word(F16, pairs[r]);
            const Address cache = past_queries < HEAD_PAIRS ? args.keys : args.values;
            if (stores) store_cached_pair(F16, cache, cell, i % HEAD_PAIRS, pairs[r]);
        }
    }
    barrier();
}

vec4 made_quad(uint quad) {
    const uint at = min(line % N, QUERIES - 1) * HEAD_PAIRS + 2 * quad;
    return vec4(made[at], made[at + 1]);
}

// Returns the factor that turns this lane's products into scores.
float narrow_queries() {
    const uint ROUNDS = CEIL_DIV(HEAD_VECTORS, PARTS);
    vec4 quads[2 * ROUNDS];
    uint largest_bits = 0;
    [[unroll]] for (uint i = 0; i < 2 * ROUNDS; i++) {
        quads[i] = made_quad(2 * min(i / 2 * PARTS + part, HEAD_VECTORS - 1) + i % 2);
        largest_bits = max(largest_bits, magnitude_bits(quads[i]));
    }
    const Scaling scaling = scaling_for(lanes_max(largest_bits, 1, PARTS));
    [[unroll]] for (uint r = 0; r < ROUNDS; r++) {
        const uvec4 halves = pack_halves(quads[2 * r] * scaling.down, quads[2 * r + 1] * scaling.down);
        if (r * PARTS + part < HEAD_VECTORS) slabs[slab + line % N * HALVES_STRIDE + r * PARTS + part] = halves;
    }
    [[unroll]] for (uint i = 0; i < OWN_PAIRS; i++) scores[line * SCORE_STRIDE + part * OWN_PAIRS + i] = vec2(line);
    subgroup_sync();
    [[unroll]] for (uint i = 0; i < HEAD_SIZE / K; i++) {
        coopMatLoad(queries[i], slabs, slab + i * K / 8, HALVES_STRIDE, BY_COLUMN);
    }
    coopMatLoad(line_of_element, scores, gl_SubgroupID * N * SCORE_STRIDE, SCORE_STRIDE, BY_COLUMN);
    return scaling.up * args.scale;
}

// The first cell of a page of the sequence. Past the last page, that one stands in.
uint first_cell(uint page) { return cell_of(place, min(page, place.position / PAGE_TOKENS) * PAGE_TOKENS, kv_head); }

// Zeros stand for the cells that the cache does not hold yet or any more, so that stale ones reach no sum.
uvec4 load_vector(uint type, Address cache, uint page, uint cell, uint s) {
    const uint i = s * LANES + gl_SubgroupInvocationID, key = i / HEAD_VECTORS;
    bool cached = key < PAGE_TOKENS && page * PAGE_TOKENS + key < end;
    if (WINDOW > 0) cached = cached && page * PAGE_TOKENS + key >= first_seen;
    return cached ? load_cached(type, cache, cell + key, i % HEAD_VECTORS) : uvec4(0);
}

void prefetch_keys(uint page, uint cell) {
    [[unroll]] for (uint s = 0; s < OWN_VECTORS; s++) fetched[s] = load_vector(KEY_TYPE, args.keys, page, cell, s);
}

void prefetch_values(uint page, uint cell) {
    [[unroll]] for (uint s = 0; s < OWN_VECTORS; s++) {
        fetched[FIRST_VALUE + s] = load_vector(VALUE_TYPE, args.values, page, cell, s);
    }
}

void stage_page(uint page, bool values) {
    subgroup_sync();
    const uint own_key = place.position - page * PAGE_TOKENS;  // may wrap
    [[unroll]] for (uint s = 0; s < OWN_VECTORS; s++) {
        const uint i = s * LANES + gl_SubgroupInvocationID, key = i / HEAD_VECTORS;
        const uvec4 halves = cached_halves(values ? VALUE_TYPE : KEY_TYPE, fetched[values ? FIRST_VALUE + s : s]);
        if (key < PAGE_TOKENS) slabs[slab + key * HALVES_STRIDE + i % HEAD_VECTORS] = halves;
    }
    subgroup_sync();
    if (!ROTATE) return;
    for (uint i = gl_SubgroupInvocationID; own_key < PAGE_TOKENS && i < HEAD_VECTORS; i += LANES) {
        const uint at = (values ? HEAD_PAIRS : 0) + 4 * i;
        slabs[slab + own_key * HALVES_STRIDE + i] = uvec4(fresh[at], fresh[at + 1], fresh[at + 2], fresh[at + 3]);
    }
    subgroup_sync();
}

void score_page() {
    [[unroll]] for (uint j = 0; j < PAGE_TOKENS / M; j++) {
        Sums products = Sums(0);
        [[unroll]] for (uint i = 0; i < HEAD_SIZE / K; i++) {
            MatrixA keys;
            coopMatLoad(keys, slabs, slab + j * M * HALVES_STRIDE + i * K / 8, HALVES_STRIDE, BY_ROW);
            products = coopMatMulAdd(keys, queries[i], products);
        }
        coopMatStore(products, scores, gl_SubgroupID * N * SCORE_STRIDE + j * M / 2, SCORE_STRIDE, BY_COLUMN);
    }
    subgroup_sync();
}

// Turns scores into odds. Returns the factor by which this lane's query's earlier sums must fade.
float weigh_page(uint page, float scale) {
    vec2 own[OWN_PAIRS];
    bvec2 seen[OWN_PAIRS];
    float new_largest = largest;
    [[unroll]] for (uint i = 0; i < OWN_PAIRS; i++) {
        const uint pair = part * OWN_PAIRS + i;
        const uvec2 positions = page * PAGE_TOKENS + 2 * pair + uvec2(0, 1);
        // A position past the row's own wraps around to a great distance.
        seen[i] = WINDOW == 0 ? lessThanEqual(positions, uvec2(place.position))
                              : lessThan(place.position - positions, uvec2(WINDOW));
        const vec2 scaled = scores[line * SCORE_STRIDE + pair] * scale;
        own[i] = mix(vec2(LOWEST), vec2(capped(scaled.x, 1), capped(scaled.y, 1)), seen[i]);
        new_largest = max(new_largest, max(own[i].x, own[i].y));
    }
    new_largest = lanes_max(new_largest, 1, PARTS);
    const float fade = new_largest == largest ? 1 : exp(largest - new_largest);
    largest = new_largest;
    own_sum *= fade;
    [[unroll]] for (uint i = 0; i < OWN_PAIRS; i++) {
        precise const vec2 below = own[i] - largest;  // in another order, huge scores would round LIFT up
        const vec2 pair = mix(vec2(0), exp(below + LIFT), seen[i]);
        own_sum += pair.x + pair.y;
        odds[line * ODDS_STRIDE + part * OWN_PAIRS + i] = packHalf2x16(pair);
    }
    if (part == 0) weights[line].x = fade;
    return fade;
}

void mix_page(bool faded) {
    if (faded) {
        [[unroll]] for (uint e = 0; e < line_of_element.length(); e++) {
            const float fade = weights[uint(line_of_element[e])].x;
            [[unroll]] for (uint j = 0; j < HEAD_SIZE / M; j++) mixed[j][e] *= fade;
        }
    }
    [[unroll]] for (uint i = 0; i < PAGE_TOKENS / K; i++) {
        MatrixB shares;
        coopMatLoad(shares, odds, gl_SubgroupID * N * ODDS_STRIDE + i * K / 2, ODDS_STRIDE, BY_COLUMN);
        [[unroll]] for (uint j = 0; j < HEAD_SIZE / M; j++) {
            MatrixA values;
            coopMatLoad(values, slabs, slab + i * K * HALVES_STRIDE + j * M / 8, HALVES_STRIDE, BY_COLUMN);
            mixed[j] = coopMatMulAdd(values, shares, mixed[j]);
        }
    }
}

void leave_results() {
    subgroup_sync();
    [[unroll]] for (uint j = 0; j < HEAD_SIZE / M; j++) {
        coopMatStore(mixed[j], slabs, slab + j * M / 4, FLOATS_STRIDE, BY_COLUMN);
    }
    const float sum = lanes_sum(own_sum, 1, PARTS);
    if (part == 0) weights[line] = vec2(largest, sum);
    barrier();
}

void main() {
    const uint split = WORKGROUP.x;
    row = WORKGROUP.z;
    kv_head = WORKGROUP.y % KV_HEADS;
    first_query = WORKGROUP.y / KV_HEADS * N;
    slab = gl_SubgroupID * SLAB;
    line = gl_SubgroupID * N + gl_SubgroupInvocationID / PARTS;
    part = gl_SubgroupInvocationID % PARTS;
    place = place_of(row);
    first_seen = seen_from(place.position, place.position + 1).x;
    const uint first_page = first_seen / PAGE_TOKENS;

    // A round is a page for each subgroup. A split takes consecutive ones, which keeps it within few pages of memory.
    // All but the last take equally many, or the few that took one more would leave the device idle meanwhile.
    const uint rounds = (place.position - first_page * PAGE_TOKENS) / (PAGE_TOKENS * SUBGROUPS) + 1;
    const uint share = CEIL_DIV(rounds, WORKGROUPS_X), splits = CEIL_DIV(rounds, share);
    if (split >= splits) return;
    const uint first_round = split * share, end_round = min(first_round + share, rounds);
    end = min((first_page + end_round * SUBGROUPS) * PAGE_TOKENS, place.position + (ROTATE ? 0 : 1));
    uint page = first_page + first_round * SUBGROUPS + gl_SubgroupID;
    uint cell = first_cell(page), next_cell = first_cell(page + SUBGROUPS);
    const uint own_cell = cell_of(place, place.position, kv_head);
    // In this order the heads' loads overlap those of the page list, and their narrowing those of the first page.
    make_heads();
    prefetch_keys(page, cell);
    if (FETCHES_BOTH) prefetch_values(page, cell);
    if (NORM) normalise_heads();
    share_heads(split == 0 && first_query == 0, own_cell);
    const float scale = narrow_queries();

    [[unroll]] for (uint j = 0; j < HEAD_SIZE / M; j++) mixed[j] = Sums(0);
    [[dont_unroll]] for (uint round = first_round; round < end_round; round++, page += SUBGROUPS) {
        const uint this_cell = cell;
        cell = next_cell;
        next_cell = first_cell(page + 2 * SUBGROUPS);
        stage_page(page, false);
        if (FETCHES_BOTH) prefetch_keys(page + SUBGROUPS, cell);
        if (!FETCHES_BOTH) prefetch_values(page, this_cell);
        score_page();
        const float fade = weigh_page(page, scale);
        stage_page(page, true);
        if (FETCHES_BOTH) prefetch_values(page + SUBGROUPS, cell);
        if (!FETCHES_BOTH) prefetch_keys(page + SUBGROUPS, cell);
        mix_page(subgroupAny(fade != 1));
    }
    leave_results();
    combine(split, splits);
}
