#version 450
// The second pass of ops::Score. Grid: rows.
#include "lib/common.glsl"

layout(push_constant) uniform Args {
    Address logits, summaries, chosen, result;
    GRID_SLICE;
} args;

#define ADJUSTED args.logits
#include "sampling/select.glsl"

const uint TOP = 20;  // kMaxTopLogprobs

float best, log_mass;

void store_logprob(uint entry, uint token, float logit) {
    const uint index = 2 * (ROW * (1 + TOP) + entry);
    OutWords(args.result).at[index] = token;
    OutFloats(args.result).at[index + 1] = token == NO_TOKEN ? LOWEST : logit - best - log_mass;
}

// A thread takes one token of the shortlist, whose place follows from how many beat it.
void store_top_of_shortlist() {
    if (THREAD >= listed) {
        if (THREAD < TOP) store_logprob(1 + THREAD, NO_TOKEN, 0);
        return;
    }
    const Best own = Best(shortlist[THREAD].x, listed_tokens[THREAD]);
    uint ahead = 0;
    for (uint i = 0; i < listed; i++) ahead += uint(beats(Best(shortlist[i].x, listed_tokens[i]), own));
    if (ahead < TOP) store_logprob(1 + ahead, own.token, logit_of(own.rank));
}

void store_top_of_candidates() {
    Best previous = Best(~0u, 0);
    [[dont_unroll]] for (uint place = 1; place <= TOP; place++) {
        Best own = NO_BEST;
        FOR_OWN(i, CANDIDATES) {
            const Candidate item = candidate(i);
            const Best entry = Best(rank_of(item.logit), item.token);
            if (item.real && beats(previous, entry) && beats(entry, own)) own = entry;
        }
        previous = workgroup_best(own);
        if (THREAD == 0) store_logprob(place, previous.token, logit_of(previous.rank));
    }
}

void main() {
    const uint chosen = Words(args.chosen).at[ROW];
    if (chosen >= VOCABULARY) return;
    const float chosen_logit = Floats(args.logits).at[ROW * VOCABULARY + min(chosen, VOCABULARY - 1)];
    const Outline row = outline_row(TOP);
    best = row.best;
    log_mass = log(row_mass(best));
    if (THREAD == 0) store_logprob(0, chosen, chosen_logit);
    if (gather_candidates(row.floor_rank, best)) {
        store_top_of_shortlist();
    } else {
        store_top_of_candidates();
    }
}
