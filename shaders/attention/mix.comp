#version 450
// The third pass of unfused attention: a thread for each word of the values.
#include "lib/common.glsl"
#include "attention/unfused.glsl"

void main() {
    const uint word = gl_GlobalInvocationID.x;
    if (word >= HEAD_WORDS) return;
    const Place place = place_of(ROW);
    vec2 mixed = vec2(0);
    for (uint position = 0; position <= place.position; position++) {
        const uint cell = cell_of(place, position, KV_HEAD);
        mixed += SCORE(position) * unpackHalf2x16(Words(args.values).at[cell * HEAD_WORDS + word]);
    }
    OutFloats(args.result).at[QUERY * HEAD_SIZE + 2 * word] = mixed.x;
    OutFloats(args.result).at[QUERY * HEAD_SIZE + 2 * word + 1] = mixed.y;
}
