#version 450
// Loads one word and drops it, so that a later kernel finds it near. One workgroup.
#include "lib/common.glsl"

layout(push_constant) uniform Args {
    Address word;
    uint zero;  // 0, which no compiler can know
    GRID_SLICE;
} args;

void main() {
    if (Words(args.word).at[0] < args.zero) OutWords(args.word).at[0] = 0;  // never, but it keeps the load
}
