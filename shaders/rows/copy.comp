#version 450
// Copies memory, to and from the host too. The grid may have any size along x.
#include "lib/common.glsl"

layout(push_constant) uniform Args {
    Address from, to;
    uint words;
} args;

void main() {
    const uint stride = gl_NumWorkGroups.x * THREADS;
    const uint vectors = (args.from.x | args.to.x) % 16 == 0 ? args.words / 4 : 0;
    for (uint i = gl_GlobalInvocationID.x; i < vectors; i += stride) OutWords4(args.to).at[i] = Words4(args.from).at[i];
    for (uint i = vectors * 4 + gl_GlobalInvocationID.x; i < args.words; i += stride) {
        OutWords(args.to).at[i] = Words(args.from).at[i];
    }
}
