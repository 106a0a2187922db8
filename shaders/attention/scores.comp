#version 450
// The first pass of unfused attention: a thread for each position.
#include "lib/common.glsl"
#include "attention/unfused.glsl"

void main() {
    const Place place = place_of(ROW);
    const uint position = GLOBAL_THREAD;
    const uvec2 seen = seen_by(ROW);
    if (position < seen.x || position >= seen.y) return;
    const uint cell = cell_of(place, position, KV_HEAD);
    float score = 0;
    for (uint pair = 0; pair < HEAD_PAIRS; pair++) {
        const uint index = QUERY * HEAD_SIZE + 2 * pair;
        score += dot(vec2(Floats(args.queries).at[index], Floats(args.queries).at[index + 1]),
                     cached_pair(KEY_TYPE, args.keys, cell, pair));
    }
    SCORE(position) = capped(score * args.scale, 1);
}
