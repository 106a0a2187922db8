#version 450
// Finds which lane holds which element of a cooperative matrix, which Vulkan leaves open. One subgroup loads
// matrices whose elements are their own indices, line * K + k, and writes out what each lane got. A line is a row
// of A or a column of B.
#include "lib/common.glsl"
#include "lib/matrix.glsl"

layout(push_constant) uniform Args {
    Address a, b;  // each: the elements in a lane, then u32 [lane][element]
    GRID_SLICE;
} args;

const uint WORDS = (M > N ? M : N) * K / 2;
shared uint indices[WORDS];

void main() {
    const uint lane = gl_SubgroupInvocationID;
    for (uint i = lane; i < WORDS; i += LANES) indices[i] = packHalf2x16(vec2(2 * i, 2 * i + 1));
    barrier();

    MatrixA a;
    MatrixB b;
    coopMatLoad(a, indices, 0, K / 2, BY_ROW);
    coopMatLoad(b, indices, 0, K / 2, BY_COLUMN);
    if (lane == 0) {
        OutWords(args.a).at[0] = a.length();
        OutWords(args.b).at[0] = b.length();
    }
    [[unroll]] for (uint e = 0; e < a.length(); e++) OutWords(args.a).at[1 + lane * a.length() + e] = uint(a[e]);
    [[unroll]] for (uint e = 0; e < b.length(); e++) OutWords(args.b).at[1 + lane * b.length() + e] = uint(b[e]);
}
