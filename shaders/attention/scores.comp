#version 450
// The first pass of unfused attention: a thread for each position.
#include "lib/common.glsl"
#include "attention/unfused.glsl"

void main() {
    const Place place = place_of(ROW);
    const uint position = gl_GlobalInvocationID.x;
    if (position > place.position) return;
    const uint cell = cell_of(place, position, KV_HEAD);
    float score = 0;
    for (uint word = 0; word < HEAD_WORDS; word++) {
        const uint index = QUERY * HEAD_SIZE + 2 * word;
        score += dot(vec2(Floats(args.queries).at[index], Floats(args.queries).at[index + 1]),
                     unpackHalf2x16(Words(args.keys).at[cell * HEAD_WORDS + word]));
    }
    SCORE(position) = score * args.scale;
}
