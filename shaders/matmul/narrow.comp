#version 450
// Prepares activations for matmul/matrix; see matmul/narrow_token.glsl. The halves lie in the order in which lanes load
// them: [step][token / 8][group of 8 columns in a block][token % 8][slot]. Grid: tokens.
#include "lib/common.glsl"
#include "lib/subgroup.glsl"

layout(constant_id = 2) const uint COLUMNS = 32;
layout(constant_id = 3) const bool ALIGNED = true;
layout(constant_id = 4) const bool NORM = false;
layout(constant_id = 5) const uint STEPS = 1;
layout(constant_id = 6) const uint SLOTS = 4;

layout(push_constant) uniform Args {
    Address source, norm_weight, halves, scales;
    uint padded_tokens;
    float epsilon;
    GRID_SLICE;
} args;

#include "matmul/narrow_token.glsl"

shared uint notes[NOTES];
void note(uint index, uint bits) { notes[index] = bits; }
uint noted(uint index) { return notes[index]; }

void store_group(uint block, uint group, uvec4 halves) {
    const uint token = WORKGROUP.x, octet = (block / SLOTS * args.padded_tokens + token) / 8;
    OutWords4(args.halves).at[((octet * 4 + group) * 8 + token % 8) * SLOTS + block % SLOTS] = halves;
}

void main() {
    const float scale = narrow_token(args.source, args.norm_weight, WORKGROUP.x, args.epsilon);
    if (gl_LocalInvocationID.x == 0) OutFloats(args.scales).at[WORKGROUP.x] = scale;
}
