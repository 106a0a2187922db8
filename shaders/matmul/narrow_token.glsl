// Applying a norm's weights to one token's activations, and narrowing them to halves with one f32 scale, which takes
// the norm's own too. The token is padded with zeros to STEPS steps of SLOTS blocks. No bit of the result depends on
// the size of the workgroup. The includer declares those two, NORM, and what lib/quads.glsl asks for.
#include "lib/quads.glsl"
#include "lib/scaling.glsl"

// The includer defines this. A *group* is 8 columns, so a block has four.
void store_group(uint block, uint group, uvec4 halves);

const uint TOKEN_GROUPS = STEPS * SLOTS * 4;
const uint STRETCHES = NORM ? CEIL_DIV(TOKEN_GROUPS, LANES) : 1;  // of a group for each lane
shared uint partial_largest[SUBGROUPS];
shared float partial_squares[STRETCHES];

float squares_of(vec4 a, vec4 b) {
    precise const vec4 pairs = fma(a, a, b * b);
    precise const float sum = (pairs.x + pairs.y) + (pairs.z + pairs.w);
    return sum;
}

// Returns the scale. Every thread must call it.
float narrow_token(Address source, Address norm_weight, uint token, float epsilon) {
    const uint ROUNDS = CEIL_DIV(TOKEN_GROUPS, THREADS);
    const uint thread = gl_SubgroupID * LANES + gl_SubgroupInvocationID;
    vec4 quads[2 * ROUNDS];
    float own_squares[ROUNDS];
    uint largest = 0;
    [[unroll]] for (uint r = 0; r < ROUNDS; r++) {
        const uint quad = (r * THREADS + thread) * 2;
        [[unroll]] for (uint i = 0; i < 2; i++) quads[2 * r + i] = load_quad(source, token, quad + i);
        if (NORM) own_squares[r] = squares_of(quads[2 * r], quads[2 * r + 1]);
        [[unroll]] for (uint i = 0; i < 2; i++) {
            if (NORM) quads[2 * r + i] *= load_quad(norm_weight, 0, quad + i);
            largest = max(largest, magnitude_bits(quads[2 * r + i]));
        }
    }

    largest = lanes_max(largest, 1, LANES);
    if (subgroupElect()) partial_largest[gl_SubgroupID] = largest;
    [[unroll]] for (uint r = 0; r < (NORM ? ROUNDS : 0); r++) {
        const uint stretch = r * SUBGROUPS + gl_SubgroupID;
        const float sum = lanes_sum(own_squares[r], 1, LANES);
        if (gl_SubgroupInvocationID == 0 && stretch < STRETCHES) partial_squares[stretch] = sum;
    }
    barrier();
    [[unroll]] for (uint s = 0; s < SUBGROUPS; s++) largest = max(largest, partial_largest[s]);

    const Scaling scaling = scaling_for(largest);
    [[unroll]] for (uint r = 0; r < ROUNDS; r++) {
        const uint group = r * THREADS + thread;
        const uvec4 halves = pack_halves(quads[2 * r] * scaling.down, quads[2 * r + 1] * scaling.down);
        if (group < TOKEN_GROUPS) store_group(group / 4, group % 4, halves);
    }
    if (!NORM) return scaling.up;
    precise float mean_square = 0;
    [[unroll]] for (uint s = 0; s < STRETCHES; s++) mean_square += partial_squares[s];
    mean_square *= 1.0 / COLUMNS;
    return scaling.up * inverse_rms(mean_square, 1, epsilon);
}
