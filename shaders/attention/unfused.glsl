// What the three passes of unfused attention share. Grid: the pass's own axis, query heads, rows.

layout(constant_id = 1) const uint HEAD_SIZE = 64;
layout(constant_id = 2) const uint KV_HEADS = 1;
layout(constant_id = 3) const uint GROUP = 1;  // query heads that read one KV head
layout(constant_id = 4) const uint KEY_TYPE = 0;
layout(constant_id = 5) const uint VALUE_TYPE = 0;
#define SCORING_CONSTANTS 6

layout(push_constant) uniform Args {
    Address queries, keys, values, places, page_lists, runs, sinks;
    Address scores;  // f32 [query][max_context]
    Address result;
    uint first_row;  // of the op; the queries, the scores and the result start there
    uint run_count, max_context;
    float scale;
    GRID_SLICE;
} args;

#include "attention/cache.glsl"
#include "attention/cache_read.glsl"
#include "attention/scoring.glsl"
#include "attention/runs.glsl"

#define ROW (args.first_row + WORKGROUP.z)
#define KV_HEAD (WORKGROUP.y / GROUP)
#define QUERY (WORKGROUP.z * KV_HEADS * GROUP + WORKGROUP.y)
#define SCORE(position) OutFloats(args.scores).at[QUERY * args.max_context + (position)]
