#version 450
// The third pass of unfused attention: a thread for each pair of the values.
#include "lib/common.glsl"
#include "attention/unfused.glsl"

void main() {
    const uint pair = GLOBAL_THREAD;
    if (pair >= HEAD_PAIRS) return;
    const Place place = place_of(ROW);
    const uvec2 seen = seen_by(ROW);
    vec2 mixed = vec2(0);
    for (uint position = seen.x; position < seen.y; position++) {
        const uint cell = cell_of(place, position, KV_HEAD);
        mixed += SCORE(position) * cached_pair(VALUE_TYPE, args.values, cell, pair);
    }
    OutFloats(args.result).at[QUERY * HEAD_SIZE + 2 * pair] = mixed.x;
    OutFloats(args.result).at[QUERY * HEAD_SIZE + 2 * pair + 1] = mixed.y;
}
