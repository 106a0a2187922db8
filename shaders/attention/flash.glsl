// What the fused attention kernels share. A *query* is one head of one row. Its positions may be split over several
// workgroups, each of which then leaves a partial result for attention/merge.
// The includer declares HEAD_SIZE, KV_HEADS and GROUP, the query heads that read one KV head.

layout(push_constant) uniform Args {
    Address queries, keys, values, places, page_lists, runs;
    Address result;   // f32 [query][split][HEAD_SIZE], each normalised by itself
    Address weights;  // if splits > 1: [query][split] a floor near the largest score, and the sum of exp(score - floor)
    uint splits;
    float scale;
    GRID_SLICE;
} args;

#include "attention/cache.glsl"
#include "attention/cache_read.glsl"

// The positions of one split out of `count`, in whole tiles. Late splits may be empty.
uvec2 split_range(uint count, uint split, uint tile) {
    const uint share = CEIL_DIV(CEIL_DIV(count, tile), args.splits) * tile;
    return uvec2(split * share, min(split * share + share, count));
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
