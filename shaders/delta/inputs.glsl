// What ops::DeltaNet makes of a row's input before it meets the memory.
#include "lib/activations.glsl"

const float HEAD_EPSILON = 1e-6;  // in the norms of queries and keys

// `row` counts from the run's first.
float convolved(Run run, uint row, uint channel) {
    precise float sum = 0;
    [[unroll]] for (uint t = 0; t < TAPS; t++) {
        sum = fma(Floats(args.taps).at[channel * TAPS + t], channel_at(run, row + t, channel), sum);
    }
    return silu(sum);
}

// A value head's fade and rate. Neither is finite unless both inputs are, which the clamps alone would hide.
vec2 factors_of(uint row, uint head) {
    const uint at = (row + 1) * input_width() - args.value_heads + head;
    const float step = Floats(args.source).at[at] + Floats(args.step_bias).at[head];
    const float rate = Floats(args.source).at[at - args.value_heads];
    const float exponent = Floats(args.decays).at[head] * softplus(step);
    const vec2 factors = vec2(exponent < -80 ? 0 : exp(exponent), sigmoid(rate));
    return finite(step) && finite(rate) ? factors : vec2(step + rate);
}
