// Finding the best logits of a row without sorting, from the summaries of sampling/summarize. A workgroup takes one
// row, and every thread calls every function. The includer declares arguments with `logits` and `summaries`.
#include "lib/reduce.glsl"

layout(constant_id = 1) const uint VOCABULARY = 128;
const uint SLICE = 128, SLICES = CEIL_DIV(VOCABULARY, SLICE);
const uint NO_TOKEN = ~0u;

#define ROW gl_WorkGroupID.x
#define FOR_OWN(i, count) for (uint i = gl_LocalInvocationID.x; i < (count); i += THREADS)

vec2 summary_of(uint slice) { return uintBitsToFloat(Words2(args.summaries).at[ROW * SLICES + slice]); }

// Integers in the order of the floats, with both zeros as one.
uint rank_of(float x) {
    const uint bits = floatBitsToUint(x);
    return bits >= 0x80000000u ? -bits : bits | 0x80000000u;
}

struct Totals {
    float best;
    float mass;  // the sum of exp(logit - best)
    bool finite;
};

Totals row_totals() {
    float best = LOWEST;
    FOR_OWN(slice, SLICES) best = max(best, summary_of(slice).y < 0 ? -LOWEST : summary_of(slice).x);
    best = workgroup_max(best);
    float mass = 0;
    FOR_OWN(slice, SLICES) {
        const vec2 summary = summary_of(slice);
        mass += summary.y < 0 ? -1e20 : summary.y * exp(summary.x - best);
    }
    mass = workgroup_sum(mass);
    return Totals(best, mass, mass > 0);
}

// The *candidates* are the tokens of the slices whose best logit reaches a floor, in no fixed order.
shared uint live_slices[SLICES];
shared uint live_count;

void gather_candidates(uint floor_rank) {
    if (gl_LocalInvocationID.x == 0) live_count = 0;
    barrier();
    FOR_OWN(slice, SLICES) {
        if (rank_of(summary_of(slice).x) >= floor_rank) live_slices[atomicAdd(live_count, 1)] = slice;
    }
    barrier();
}

struct Candidate {
    uint token;
    float logit;
    bool real;  // false past the end of the vocabulary
};

#define CANDIDATES (live_count * SLICE)

Candidate candidate(uint i) {
    const uint token = live_slices[i / SLICE] * SLICE + i % SLICE;
    return Candidate(token, Floats(args.logits).at[ROW * VOCABULARY + min(token, VOCABULARY - 1)], token < VOCABULARY);
}

// What threshold() adds up: slices by their best logit, candidates, or the candidates' probability.
const uint COUNT_SLICES = 0, COUNT_CANDIDATES = 1, WEIGH_CANDIDATES = 2;

shared uint coarse_bins[16];
shared uint fine_bins[256];
shared uvec2 chosen_bin;  // its digit, and the weight in the bins above it

// The highest rank at which the weight of everything from there up reaches `target`; `floor_rank` or less if none
// does. Nothing under `floor_rank` counts. A probability weighs exp(logit - best) * unit, rounded: sums of integers
// do not depend on their order, so the result repeats exactly. This is a radix selection, a byte at a time.
uint threshold(uint what, uint floor_rank, uint target, float best, float unit) {
    uint found = 0;
    [[dont_unroll]] for (int shift = 24; shift >= 0; shift -= 8) {
        FOR_OWN(bin, 256) fine_bins[bin] = 0;
        FOR_OWN(bin, 16) coarse_bins[bin] = 0;
        barrier();
        FOR_OWN(i, what == COUNT_SLICES ? SLICES : CANDIDATES) {
            const Candidate item = what == COUNT_SLICES ? Candidate(i, summary_of(i).x, true) : candidate(i);
            const uint rank = rank_of(item.logit), digit = (rank ^ found) >> shift;
            if (!item.real || rank < floor_rank || digit >= 256) continue;
            const uint weight = what == WEIGH_CANDIDATES ? uint(exp(item.logit - best) * unit + 0.5) : 1;
            atomicAdd(coarse_bins[digit / 16], weight);
            atomicAdd(fine_bins[digit], weight);
        }
        barrier();
        if (gl_LocalInvocationID.x == 0) {
            uint above = 0, coarse = 15, fine = 15;
            while (coarse > 0 && above + coarse_bins[coarse] < target) above += coarse_bins[coarse--];
            while (fine > 0 && above + fine_bins[coarse * 16 + fine] < target) above += fine_bins[coarse * 16 + fine--];
            chosen_bin = uvec2(coarse * 16 + fine, above);
        }
        barrier();
        found |= chosen_bin.x << shift;
        target -= chosen_bin.y;
    }
    return found;
}

// No logit among the best `count` ranks below this: that many slices have one at least as good.
uint floor_of_best(uint count) { return count > SLICES ? 0 : threshold(COUNT_SLICES, 0, count, 0, 0); }

// A thread's best entry so far: the highest rank, and of equals the lowest token.
struct Best {
    uint rank;
    uint token;
};
const Best NO_BEST = Best(0, NO_TOKEN);

bool beats(Best a, Best b) { return a.rank > b.rank || (a.rank == b.rank && a.token < b.token); }

shared Best winner;

Best workgroup_best(Best own) {
    barrier();
    if (gl_LocalInvocationID.x == 0) winner = NO_BEST;
    barrier();
    if (own.token != NO_TOKEN) atomicMax(winner.rank, own.rank);
    barrier();
    if (own.rank == winner.rank) atomicMin(winner.token, own.token);
    barrier();
    return winner;
}
