#version 450
// The second pass of ops::Sample. Grid: rows.
#include "lib/common.glsl"
#include "sampling/draws.glsl"

layout(push_constant) uniform Args {
    Address logits, summaries, draws, latest, result;
} args;

#include "sampling/select.glsl"

const float WHOLE = 2147483648.0;  // the weight of a probability of one

uint scramble(uint x) {
    x = (x ^ x >> 16) * 0x7feb352du;
    x = (x ^ x >> 15) * 0x846ca68bu;
    return x ^ x >> 16;
}

float noise(Draw draw, uint token) {
    const uint bits = scramble(scramble(token ^ draw.key_low) + draw.key_high);
    const float u = min((float(bits / 2) + 0.5) / WHOLE, 1 - 1.0 / 16777216);
    // -ln(1 - u). Small values make winners, and there a GPU's logarithm is too coarse.
    return -log(u < 0.0625 ? u * (1 + u * (1.0 / 2 + u * (1.0 / 3 + u * (1.0 / 4 + u / 5)))) : -log(1 - u));
}

// The sum of exp(logit - best) over the candidates from `floor_rank` up. Their order varies, so it adds integers.
shared uint kept_weight;

float kept_mass(uint floor_rank, float best, float bound) {
    if (gl_LocalInvocationID.x == 0) kept_weight = 0;
    barrier();
    FOR_OWN(i, CANDIDATES) {
        const Candidate item = candidate(i);
        if (item.real && rank_of(item.logit) >= floor_rank) {
            atomicAdd(kept_weight, uint(exp(item.logit - best) * (WHOLE / bound) + 0.5));
        }
    }
    barrier();
    return kept_weight * (bound / WHOLE);
}

// Gathers the candidates, and returns the lowest rank that top-k, top-p and min-p leave.
uint filter_candidates(Draw draw, Totals totals) {
    const uint min_p_rank = draw.min_p > 0 ? rank_of(totals.best + min(log(draw.min_p), 0)) : 0;
    const bool top_k = draw.top_k > 0 && draw.top_k < VOCABULARY;
    // top-p shares out all that top-k leaves, so with top-k the candidates cannot be cut by min-p yet.
    uint floor_rank = min_p_rank;
    if (top_k) floor_rank = floor_of_best(draw.top_k);
    gather_candidates(floor_rank);
    if (top_k) floor_rank = max(floor_rank, threshold(COUNT_CANDIDATES, floor_rank, draw.top_k, 0, 0));
    if (draw.top_p < 1) {
        float mass = totals.mass;
        if (top_k) mass = kept_mass(floor_rank, totals.best, totals.mass);
        const uint target = max(uint(max(draw.top_p, 0) * WHOLE), 1);
        floor_rank = max(floor_rank, threshold(WEIGH_CANDIDATES, floor_rank, target, totals.best, WHOLE / mass));
    }
    return max(floor_rank, min_p_rank);
}

void main() {
    const Draw draw = Draws(args.draws).at[ROW];
    const Totals totals = row_totals();
    uint token = NO_TOKEN;  // ops::kNonFiniteLogits
    if (totals.finite) {
        const bool greedy = draw.temperature <= 0 || draw.top_k == 1;
        uint floor_rank = rank_of(totals.best);
        if (greedy) {
            gather_candidates(floor_rank);
        } else {
            floor_rank = min(floor_rank, filter_candidates(draw, totals));
        }
        Best own = NO_BEST;
        FOR_OWN(i, CANDIDATES) {
            const Candidate item = candidate(i);
            if (!item.real || rank_of(item.logit) < floor_rank) continue;
            // A GPU may flush a tiny temperature to zero.
            const float merit =
                greedy ? 0 : (item.logit - totals.best) / max(draw.temperature, 1e-30) + noise(draw, item.token);
            const Best entry = Best(rank_of(merit), item.token);
            if (beats(entry, own)) own = entry;
        }
        token = workgroup_best(own).token;
    }
    if (gl_LocalInvocationID.x == 0) {
        OutWords(args.result).at[ROW] = token;
        OutWords(args.latest).at[draw.slot] = token;
    }
}
