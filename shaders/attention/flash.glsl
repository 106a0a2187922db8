// What the fused attention kernels share. A *query* is one head of one row. Its positions may be split over several
// workgroups, each of which then leaves a partial result for attention/merge, or with segments for attention/fold.
// The includer declares HEAD_SIZE, KV_HEADS and GROUP, the query heads that read one KV head, and
// defines SCORING_CONSTANTS. It may define COUNTS_ROWS.

layout(push_constant) uniform Args {
    Address queries, keys, values, places, page_lists, runs, sinks;
    Address result;   // f32 [query][split][HEAD_SIZE], each normalised by itself; with segments, the op's own
    Address weights;  // if splits > 1: [query][split] a floor near the largest score, and the sum of exp(score - floor)
    Address parts;    // if splits > 1, with segments: f32 [query][split][HEAD_SIZE], not normalised
    uint run_count, splits;
    float scale;
#ifdef COUNTS_ROWS
    uint rows;
#endif
    GRID_SLICE;
} args;

#include "attention/cache.glsl"
#include "attention/cache_read.glsl"
#include "attention/scoring.glsl"
#include "attention/segments.glsl"

// One split's part of a range of positions, in whole tiles. Late splits may be empty.
uvec2 split_range(uvec2 range, uint split, uint tile) {
    const uint share = CEIL_DIV(CEIL_DIV(range.y - range.x, tile), args.splits) * tile, first = range.x + split * share;
    return uvec2(first, min(first + share, range.y));
}

// The positions of a range that a split takes.
uvec2 own_range(uvec2 range, uint split, uint tile) {
    if (!SEGMENTED) return split_range(range, split, tile);
    return args.splits == 1 ? range : part_in_segment(range, split);
}

// Counts the sink as one more position of the first split. Returns the factor by which the mix must fade.
float add_sink(uint query, uint split, inout float from, inout float sum) {
    if (!SINKS) return 1;
    const float sink = sink_of(query), most = max(from, sink), fade = exp(from - most);
    if (split > 0) return 1;
    sum = sum * fade + exp(sink - most);
    from = most;
    return fade;
}

void store_weight(uint query, uint split, float from, float sum) {
    if (args.splits == 1) return;
    OutFloats(args.weights).at[2 * (query * args.splits + split)] = from;
    OutFloats(args.weights).at[2 * (query * args.splits + split) + 1] = sum;
}

// A split that saw no position has a sum of 0, and its mix is 0 too.
void store_mix(uint query, uint split, uint dim, float mixed, float sum) {
    OutFloats(args.result).at[(query * args.splits + split) * HEAD_SIZE + dim] = mixed / max(sum, 1e-20);
}

// The same for four values at once, where HEAD_SIZE is a multiple of 4.
void store_mix(uint query, uint split, uint quad, vec4 mixed, float sum) {
    OutWords4(args.result).at[(query * args.splits + split) * (HEAD_SIZE / 4) + quad] =
        floatBitsToUint(mixed / max(sum, 1e-20));
}
