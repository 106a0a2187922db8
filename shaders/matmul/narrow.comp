#version 450
// Prepares activations for matmul/matrix: applies the norm's weights, and narrows each token to halves with one f32
// scale, which takes the norm's own too. A token is padded with zeros to STEPS steps of SLOTS blocks. The halves lie
// in the order in which lanes load them: [step][token / 8][group of 8 columns in a block][token % 8][slot].
// Grid: tokens.
#include "lib/common.glsl"
#include "lib/scaling.glsl"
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

#include "lib/quads.glsl"

const uint GROUPS = STEPS * SLOTS * 4;
const uint ROUNDS = CEIL_DIV(GROUPS, THREADS);
shared uint partial_largest[SUBGROUPS];
shared float partial_squares[SUBGROUPS];

void main() {
    const uint token = WORKGROUP.x, thread = gl_SubgroupID * LANES + gl_SubgroupInvocationID;
    vec4 quads[2 * ROUNDS];
    uint largest = 0;
    float squares = 0;
    [[unroll]] for (uint i = 0; i < 2 * ROUNDS; i++) {
        const uint quad = (i / 2 * THREADS + thread) * 2 + i % 2;
        quads[i] = load_quad(args.source, token, quad);
        if (NORM) {
            squares += dot(quads[i], quads[i]);
            quads[i] *= load_quad(args.norm_weight, 0, quad);
        }
        largest = max(largest, magnitude_bits(quads[i]));
    }

    largest = lanes_max(largest, 1, LANES);
    if (NORM) squares = lanes_sum(squares, 1, LANES);
    if (subgroupElect()) {
        partial_largest[gl_SubgroupID] = largest;
        partial_squares[gl_SubgroupID] = squares;
    }
    barrier();
    squares = 0;
    [[unroll]] for (uint s = 0; s < SUBGROUPS; s++) {
        largest = max(largest, partial_largest[s]);
        if (NORM) squares += partial_squares[s];
    }

    const Scaling scaling = scaling_for(largest);
    if (thread == 0) {
        OutFloats(args.scales).at[token] = scaling.up * (NORM ? inverse_rms(squares, COLUMNS, args.epsilon) : 1);
    }
    [[unroll]] for (uint r = 0; r < ROUNDS; r++) {
        const uint group = r * THREADS + thread;
        const vec4 a = quads[2 * r] * scaling.down, b = quads[2 * r + 1] * scaling.down;
        const uint block = group / 4, octet = (block / SLOTS * args.padded_tokens + token) / 8;
        const uint line = (octet * 4 + group % 4) * 8 + token % 8;
        if (group < GROUPS) OutWords4(args.halves).at[line * SLOTS + block % SLOTS] = pack_halves(a, b);
    }
}
