#version 450
// ops::Route. An expert's slot is the number of experts that beat it. Experts are few, so each thread forms the sums
// over them itself. Grid: rows.
#include "lib/common.glsl"
#include "lib/activations.glsl"
#include "lib/bits.glsl"

layout(push_constant) uniform Args {
    Address logits, bias, ids, weights;  // `bias` may be absent
    uint experts, used, sigmoid, gates_chosen, renormalises;
    float scale;
    GRID_SLICE;
} args;

const uint MAX_EXPERTS = 1024;
shared float logits[MAX_EXPERTS];
const uint AT_ONCE = 32;          // orders that a thread compares, so that their loads overlap
shared uint orders[MAX_EXPERTS];  // of what is compared, by expert; those that fill up the last AT_ONCE beat none
shared uint chosen[MAX_EXPERTS];  // experts, by slot

float bias_of(uint expert) { return args.bias != Address(0) ? Floats(args.bias).at[expert] : 0; }

// `spread` is a soft-max's largest logit and its sum of terms.
float score_of(uint expert, vec2 spread) {
    return args.sigmoid != 0 ? sigmoid(logits[expert]) : exp(logits[expert] - spread.x) / spread.y;
}

vec2 spread_of(bool of_chosen) {
    const uint count = args.sigmoid != 0 ? 0 : of_chosen ? args.used : args.experts;
    float best = LOWEST, total = 0;
    for (uint i = 0; i < count; i++) best = max(best, logits[of_chosen ? chosen[i] : i]);
    for (uint i = 0; i < count; i++) total += exp(logits[of_chosen ? chosen[i] : i] - best);
    return vec2(best, total);
}

void main() {
    const uint thread = gl_LocalInvocationID.x, start = WORKGROUP.x * args.used;
    for (uint e = thread; e < args.experts; e += THREADS) {
        logits[e] = Floats(args.logits).at[WORKGROUP.x * args.experts + e];
    }
    barrier();

    vec2 spread = args.gates_chosen != 0 ? vec2(0, 1) : spread_of(false);
    const bool by_scores = args.bias != Address(0) && args.gates_chosen == 0;
    for (uint e = thread; e < args.experts; e += THREADS) {
        const float bias = bias_of(e), key = (by_scores ? score_of(e, spread) : logits[e]) + bias;
        orders[e] = finite(logits[e]) && finite(bias) ? order_of(floatBitsToUint(key)) : 0;
    }
    if (thread < (MAX_EXPERTS - args.experts) % AT_ONCE) orders[args.experts + thread] = 1;
    barrier();

    bool valid = true;  // known to every thread that has an expert
    for (uint e = thread; e < args.experts; e += THREADS) {
        const uint own = orders[e];
        uint slot = 0, least = own;
        for (uint first = 0; first < args.experts; first += AT_ONCE) {
            [[unroll]] for (uint i = 0; i < AT_ONCE; i++) {
                const uint order = orders[first + i];
                least = min(least, order);
                slot += uint(order > own - uint(first + i < e));  // of equals, the lower id wins
            }
        }
        valid = least != 0;
        chosen[valid ? slot : e] = e;
    }
    barrier();

    if (args.gates_chosen != 0) spread = spread_of(true);
    float total = 0;
    for (uint s = 0; s < args.used && args.renormalises != 0; s++) total += score_of(chosen[s], spread);
    const float factor = args.scale / (args.renormalises != 0 ? total + 1e-20 : 1);
    for (uint s = thread; s < args.used; s += THREADS) {
        OutWords(args.ids).at[start + s] = chosen[s];
        store_or_nan(args.weights, start + s, valid, score_of(chosen[s], spread) * factor);
    }
}
