#version 450
// The second pass of ops::Score. Grid: rows.
#include "lib/common.glsl"

layout(push_constant) uniform Args {
    Address logits, summaries, chosen, result;
} args;

#include "sampling/select.glsl"

const uint TOP = 20;  // kMaxTopLogprobs

void store_logprob(uint entry, uint token, Totals totals) {
    if (gl_LocalInvocationID.x != 0) return;
    const uint index = 2 * (ROW * (1 + TOP) + entry);
    OutWords(args.result).at[index] = token;
    const float logit = Floats(args.logits).at[ROW * VOCABULARY + min(token, VOCABULARY - 1)];
    OutFloats(args.result).at[index + 1] = token == NO_TOKEN ? LOWEST : logit - totals.best - log(totals.mass);
}

void main() {
    const uint chosen = Words(args.chosen).at[ROW];
    if (chosen >= VOCABULARY) return;
    const Totals totals = row_totals();
    store_logprob(0, chosen, totals);
    gather_candidates(floor_of_best(TOP));
    Best previous = Best(~0u, 0);
    [[dont_unroll]] for (uint place = 1; place <= TOP; place++) {
        Best own = NO_BEST;
        FOR_OWN(i, CANDIDATES) {
            const Candidate item = candidate(i);
            const Best entry = Best(rank_of(item.logit), item.token);
            if (item.real && beats(previous, entry) && beats(entry, own)) own = entry;
        }
        previous = workgroup_best(own);
        store_logprob(place, previous.token, totals);
    }
}
