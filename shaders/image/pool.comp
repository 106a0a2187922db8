#version 450
// ops::Pool2d. A thread takes one patch. Grid: patches.
#include "lib/common.glsl"
#include "lib/bits.glsl"
#include "image/slide.glsl"

layout(push_constant) uniform Args {
    Address images, result;
    Slide height, width;
    uint patches;
    bool average;
    GRID_SLICE;
} args;

// The inputs under the kernel, without the padding. There is at least one.
uvec2 covered(Slide slide, uint output_index) {
    const int first = int(input_of(slide, output_index, 0));
    return uvec2(max(first, 0), min(first + int(slide.taps), int(slide.inputs)));
}

void main() {
    if (GLOBAL_THREAD >= args.patches) return;
    uint image = GLOBAL_THREAD;
    const uvec2 columns = covered(args.width, take_digit(image, args.width.outputs));
    const uvec2 lines = covered(args.height, take_digit(image, args.height.outputs));
    float sum = 0;
    uint largest = MINUS_INFINITY;  // as bits, since max() may drop NaN
    for (uint y = lines.x; y < lines.y; y++) {
        for (uint x = columns.x; x < columns.y; x++) {
            const uint bits = Words(args.images).at[(image * args.height.inputs + y) * args.width.inputs + x];
            sum += uintBitsToFloat(bits);
            if (order_of(bits) > order_of(largest)) largest = bits;
        }
    }
    const float mean = sum / float(args.height.taps * args.width.taps);
    OutWords(args.result).at[GLOBAL_THREAD] = args.average ? floatBitsToUint(mean) : largest;
}
