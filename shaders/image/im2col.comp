#version 450
// ops::Im2Col. A thread makes one word of the output. Grid: words.
#include "lib/common.glsl"
#include "lib/narrowing.glsl"
#include "image/slide.glsl"

layout(constant_id = 1) const bool HALVES = false;

layout(push_constant) uniform Args {
    Address images, result;
    Slide depth, height, width;
    uint channels;
    uint count;  // of values in the result
    GRID_SLICE;
} args;

// Zero past the end of the result.
float value_at(uint index) {
    const bool real = index < args.count;
    const uint tap_x = take_digit(index, args.width.taps), tap_y = take_digit(index, args.height.taps);
    const uint tap_z = take_digit(index, args.depth.taps), channel = take_digit(index, args.channels);
    const uint x = input_of(args.width, take_digit(index, args.width.outputs), tap_x);
    const uint y = input_of(args.height, take_digit(index, args.height.outputs), tap_y);
    const uint z = input_of(args.depth, take_digit(index, args.depth.outputs), tap_z);
    if (!real || x >= args.width.inputs || y >= args.height.inputs || z >= args.depth.inputs) return 0;
    const uint plane = (index * args.channels + channel) * args.depth.inputs + z;
    return Floats(args.images).at[(plane * args.height.inputs + y) * args.width.inputs + x];
}

void main() {
    const uint word = GLOBAL_THREAD, first = HALVES ? 2 * word : word;
    if (first >= args.count) return;
    if (HALVES) {
        OutWords(args.result).at[word] = saturated_halves(vec2(value_at(first), value_at(first + 1)));
    } else {
        OutFloats(args.result).at[word] = value_at(first);
    }
}
