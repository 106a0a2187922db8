// Applying a norm's weights to one token's activations, and narrowing them to halves with one f32 scale, which takes
// the norm's own too. The token is padded with zeros to STEPS steps of SLOTS blocks. No bit of the result depends on
// the size of the workgroup. The includer declares those two, NORM, and what lib/quads.glsl asks for.
#include "lib/quads.glsl"
#include "lib/scaling.glsl"

// The includer defines these. A *group* is 8 columns, so a block has four. The notes are NOTES words of shared memory.
void store_group(uint block, uint group, uvec4 halves);
void note(uint index, uint bits);
uint noted(uint index);

const uint TOKEN_GROUPS = STEPS * SLOTS * 4;
const uint STRETCHES = NORM ? CEIL_DIV(TOKEN_GROUPS, LANES) : 0;  // of a group for each lane
const uint NOTES = SUBGROUPS + STRETCHES;  // each subgroup's largest magnitude, then each stretch's sum of squares

float squares_of(vec4 a, vec4 b) {
    precise const vec4 pairs = fma(a, a, b * b);
    precise const float sum = (pairs.x + pairs.y) + (pairs.z + pairs.w);
    return sum;
}

// Returns the scale. Every thread must call it.
float narrow_token(Address source, Address norm_weight, uint token, float epsilon) {
    const uint ROUNDS = CEIL_DIV(TOKEN_GROUPS, THREADS);
    const uint thread = gl_SubgroupID * LANES + gl_SubgroupInvocationID;
    vec4 quads[2 * ROUNDS], weights[2 * ROUNDS];
    [[unroll]] for (uint i = 0; i < 2 * ROUNDS; i++) {
        const uint quad = (i / 2 * THREADS + thread) * 2 + i % 2;
        quads[i] = load_quad(source, token, quad);
        if (NORM) weights[i] = load_quad(norm_weight, 0, quad);
    }
    float squares[ROUNDS];
    [[unroll]] for (uint r = 0; r < ROUNDS; r++) {
        if (NORM) squares[r] = lanes_sum(squares_of(quads[2 * r], quads[2 * r + 1]), 1, LANES);
    }
    uint largest = 0;
    [[unroll]] for (uint i = 0; i < 2 * ROUNDS; i++) {
        if (NORM) quads[i] *= weights[i];
        largest = max(largest, magnitude_bits(quads[i]));
    }
    largest = lanes_max(largest, 1, LANES);
    if (subgroupElect()) {
        note(gl_SubgroupID, largest);
        [[unroll]] for (uint r = 0; r < ROUNDS; r++) {
            const uint stretch = r * SUBGROUPS + gl_SubgroupID;
            if (NORM && stretch < STRETCHES) note(SUBGROUPS + stretch, floatBitsToUint(squares[r]));
        }
    }
    barrier();
    [[unroll]] for (uint s = 0; s < SUBGROUPS; s++) largest = max(largest, noted(s));
    precise float mean_square = 0;
    [[unroll]] for (uint s = 0; s < STRETCHES; s++) mean_square += uintBitsToFloat(noted(SUBGROUPS + s));
    mean_square *= 1.0 / COLUMNS;

    const Scaling scaling = scaling_for(largest);
    [[unroll]] for (uint r = 0; r < ROUNDS; r++) {
        const uint group = r * THREADS + thread;
        const uvec4 halves = pack_halves(quads[2 * r] * scaling.down, quads[2 * r + 1] * scaling.down);
        if (group < TOKEN_GROUPS) store_group(group / 4, group % 4, halves);
    }
    return scaling.up * (NORM ? inverse_rms(mean_square, 1, epsilon) : 1);
}
