#version 450
// The control of GPU-assisted validation: one store through an address that is said to be a multiple of 16.
// A lone word needs only 4, so breaking that promise harms no device.
#include "lib/common.glsl"

layout(buffer_reference, buffer_reference_align = 16) buffer AlignedWord { uint value; };

layout(push_constant) uniform Args {
    Address word;
    GRID_SLICE;
} args;

void main() {
    if (gl_LocalInvocationID.x == 0) AlignedWord(args.word).value = 1;
}
