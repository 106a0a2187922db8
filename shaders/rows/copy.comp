#version 450
// Copies memory, to and from the host too. The grid may have any size along x.
#include "lib/common.glsl"

layout(push_constant) uniform Args {
    Address from, to;
    uint words;
    GRID_SLICE;
} args;

void main() {
    const uint stride = WORKGROUPS_X * THREADS;
    const uint vectors = (args.from.x | args.to.x) % 16 == 0 ? args.words / 4 : 0;
    for (uint i = GLOBAL_THREAD; i < vectors; i += stride) OutWords4(args.to).at[i] = Words4(args.from).at[i];
    for (uint i = vectors * 4 + GLOBAL_THREAD; i < args.words; i += stride) {
        OutWords(args.to).at[i] = Words(args.from).at[i];
    }
}
