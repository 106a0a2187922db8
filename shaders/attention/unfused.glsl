// What the three passes of unfused attention share. Grid: the pass's own axis, query heads, rows.

layout(constant_id = 1) const uint HEAD_SIZE = 64;
layout(constant_id = 2) const uint KV_HEADS = 1;
layout(constant_id = 3) const uint GROUP = 1;  // query heads that read one KV head
layout(constant_id = 4) const uint KEY_TYPE = 0;
layout(constant_id = 5) const uint VALUE_TYPE = 0;

layout(push_constant) uniform Args {
    Address queries, keys, values, places, page_lists;
    Address scores;  // f32 [query][max_context]
    Address result;
    uint max_context;
    float scale;
    GRID_SLICE;
} args;

#include "attention/cache.glsl"
#include "attention/cache_read.glsl"

#define ROW WORKGROUP.z
#define KV_HEAD (WORKGROUP.y / GROUP)
#define QUERY (ROW * KV_HEADS * GROUP + WORKGROUP.y)
#define SCORE(position) OutFloats(args.scores).at[QUERY * args.max_context + (position)]
