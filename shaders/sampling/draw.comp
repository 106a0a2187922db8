#version 450
// The second pass of ops::Sample. Grid: rows.
#include "lib/common.glsl"
#include "sampling/draws.glsl"

layout(push_constant) uniform Args {
    Address logits, adjusted, summaries, draws, latest, result;
    GRID_SLICE;
} args;

#define ADJUSTED args.adjusted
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

bool has_top_k(Draw draw) { return draw.top_k > 0 && draw.top_k < VOCABULARY; }

// The token whose entry beats all others is the one drawn.
Best entry_of(Draw draw, uint token, float logit, float best) {
    // A GPU may flush a tiny temperature to zero.
    const float merit = draw.temperature <= 0 ? 0 : (logit - best) / max(draw.temperature, 1e-30) + noise(draw, token);
    return Best(rank_of(merit), token);
}

// The weight of what top-k leaves. Tokens come in any order, so it is a sum of integers.
shared uint kept_weight;

// A thread takes one token of the shortlist. top-k and top-p keep it if few enough, and light enough, are ahead of it.
Best entry_from_shortlist(Draw draw, float best, float mass, uint min_p_rank) {
    uvec2 own = uvec2(0), ahead = uvec2(0);  // `ahead` is their number and their weight
    bool kept = THREAD < listed;
    if (kept) {
        own = shortlist[THREAD];
        for (uint i = 0; i < listed; i++) ahead += shortlist[i].x > own.x ? uvec2(1, shortlist[i].y) : uvec2(0);
        kept = !has_top_k(draw) || ahead.x < draw.top_k;
    }
    if (kept) atomicAdd(kept_weight, own.y);
    barrier();
    const float total = has_top_k(draw) ? float(kept_weight) : mass * LISTED_BEST;
    const bool in_top_p = draw.top_p >= 1 || ahead.x == 0 || ahead.y < draw.top_p * total;
    if (!kept || !in_top_p || own.x < min_p_rank) return NO_BEST;
    return entry_of(draw, listed_tokens[THREAD], logit_of(own.x), best);
}

// The sum of exp(logit - best) over the candidates from `floor_rank` up, which is at most `bound`.
float kept_mass(uint floor_rank, float best, float bound) {
    FOR_OWN(i, CANDIDATES) {
        const Candidate item = candidate(i);
        if (item.real && rank_of(item.logit) >= floor_rank) {
            atomicAdd(kept_weight, uint(exp(item.logit - best) * (WHOLE / bound) + 0.5));
        }
    }
    barrier();
    return kept_weight * (bound / WHOLE);
}

// For any number of candidates: raises the floor by each filter in turn.
Best entry_from_candidates(Draw draw, float best, float mass, uint min_p_rank, uint floor_rank) {
    if (has_top_k(draw)) floor_rank = max(floor_rank, threshold(COUNT_CANDIDATES, floor_rank, draw.top_k, 0, 0));
    if (draw.top_p < 1) {
        if (has_top_k(draw)) mass = kept_mass(floor_rank, best, row_mass(best));
        const uint target = max(uint(max(draw.top_p, 0) * WHOLE), 1);
        floor_rank = max(floor_rank, threshold(WEIGH_CANDIDATES, floor_rank, target, best, WHOLE / mass));
    }
    floor_rank = min(max(floor_rank, min_p_rank), rank_of(best));
    Best own = NO_BEST;
    FOR_OWN(i, CANDIDATES) {
        const Candidate item = candidate(i);
        if (!item.real || rank_of(item.logit) < floor_rank) continue;
        const Best entry = entry_of(draw, item.token, item.logit, best);
        if (beats(entry, own)) own = entry;
    }
    return own;
}

uint choose(Draw draw, Outline row) {
    const uint min_p_rank = draw.min_p > 0 ? rank_of(row.best + min(log(draw.min_p), 0)) : 0;
    // top-p shares out all that top-k leaves, so with top-k the candidates cannot be cut by min-p yet.
    // Masked tokens cannot win, but they tie, so top-k would keep them all.
    const uint unmasked = min(rank_of(LOWEST) + 1, rank_of(row.best));
    const uint floor_rank = max(has_top_k(draw) ? row.floor_rank : min_p_rank, unmasked);
    float mass = 0;
    if (!has_top_k(draw) && draw.top_p < 1) mass = row_mass(row.best);
    if (gather_candidates(floor_rank, row.best)) {
        return workgroup_best(entry_from_shortlist(draw, row.best, mass, min_p_rank)).token;
    }
    return workgroup_best(entry_from_candidates(draw, row.best, mass, min_p_rank, floor_rank)).token;
}

void main() {
    Draw draw = Draws(args.draws).at[ROW];
    if (draw.temperature <= 0 || draw.top_k == 1) {
        draw.temperature = 0;
        draw.top_k = 1;
        draw.top_p = 1;
    }
    if (THREAD == 0) kept_weight = 0;
    const Outline row = outline_row(has_top_k(draw) ? draw.top_k : 1);
    uint token = NO_TOKEN;  // ops::kNonFiniteLogits
    if (row.finite) token = choose(draw, row);
    if (THREAD == 0) {
        OutWords(args.result).at[ROW] = token;
        OutWords(args.latest).at[draw.slot] = token;
    }
}
