// Finding the best logits of a row without sorting, from the summaries of sampling/summarize. A workgroup takes one
// row, and every thread calls every function. The includer declares arguments with `logits` and `summaries`, and
// defines ADJUSTED as the address of the adjusted slices.
//
// The usual way has two rounds of loads: the summaries give a floor, and the slices that reach it give a *shortlist*,
// which is settled in shared memory. Only if that overflows are the slices read again and again, by threshold().
#include "lib/reduce.glsl"

layout(constant_id = 1) const uint VOCABULARY = 128;
const uint SLICE = 128, SLICES = CEIL_DIV(VOCABULARY, SLICE);
const uint NO_TOKEN = ~0u;

#define THREAD gl_LocalInvocationID.x
#define ROW WORKGROUP.x
#define FOR_OWN(i, count) for (uint i = THREAD; i < (count); i += THREADS)

vec2 summary_of(uint slice) { return uintBitsToFloat(Words2(args.summaries).at[ROW * SLICES + slice]); }

// Integers in the order of the floats, with both zeros as one.
uint rank_of(float x) {
    const uint bits = floatBitsToUint(x);
    return bits >= 0x80000000u ? -bits : bits | 0x80000000u;
}

float logit_of(uint rank) { return uintBitsToFloat(rank >= 0x80000000u ? rank & 0x7fffffffu : -rank); }

// The sum of exp(logit - best) over the row.
float row_mass(float best) {
    float mass = 0;
    FOR_OWN(slice, SLICES) mass += abs(summary_of(slice).y) * exp(summary_of(slice).x - best);
    return workgroup_sum(mass);
}

// The *candidates* are the tokens of the slices whose best logit reaches a floor, in no fixed order.
shared uint live_slices[SLICES];  // twice the slice, plus one if it is adjusted
shared uint live_count;

struct Candidate {
    uint token;
    float logit;
    bool real;  // false past the end of the vocabulary
};

#define CANDIDATES (live_count * SLICE)

Candidate candidate_in(uint live_slice, uint offset) {
    const uint token = live_slice / 2 * SLICE + offset;
    const uint at = ROW * VOCABULARY + min(token, VOCABULARY - 1);
    const float logit = live_slice % 2 != 0 ? Floats(ADJUSTED).at[at] : Floats(args.logits).at[at];
    return Candidate(token, clamp(logit, LOWEST, -LOWEST), token < VOCABULARY);
}

Candidate candidate(uint i) { return candidate_in(live_slices[i / SLICE], i % SLICE); }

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
        if (THREAD == 0) {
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

// Slices are dealt out to *groups*, which are few enough to be compared all with all.
const uint GROUPS = 128;
const uint MOST_BY_GROUPS = 112;  // nearer to GROUPS, their floor lets too many through
const uint BROKEN = ~0u;          // the rank of a slice with a logit that is not finite
shared uint group_ranks[GROUPS];
shared uint best_rank, group_floor;

// The shortlist holds every token from the floor up, in no fixed order, unless `listed` is more than it has room for.
// Its cost grows with the square of its length.
const uint SHORTLIST = THREADS < 512 ? THREADS : 512;
const float LISTED_BEST = 2147483648.0 / 512;  // the weight of the best logit
shared uint listed_tokens[SHORTLIST];
shared uvec2 shortlist[SHORTLIST];  // rank; weight, in proportion to the probability
shared uint listed;

struct Outline {
    bool finite;
    float best;
    uint floor_rank;  // the best `count` logits all reach this
};

// Comes before all else. If `count` groups or slices each have a logit of some rank, the row has that many.
Outline outline_row(uint count) {
    const uint ROUNDS = CEIL_DIV(SLICES, THREADS);
    vec2 summaries[ROUNDS];
    [[unroll]] for (uint r = 0; r < ROUNDS; r++) summaries[r] = summary_of(min(r * THREADS + THREAD, SLICES - 1));
    if (THREAD < GROUPS) group_ranks[THREAD] = 0;
    if (THREAD == 0) {
        group_floor = ~0u;
        live_count = listed = 0;
    }
    barrier();
    [[unroll]] for (uint r = 0; r < ROUNDS; r++) {
        const uint slice = min(r * THREADS + THREAD, SLICES - 1);
        atomicMax(group_ranks[slice % GROUPS], summaries[r].y == 0 ? BROKEN : rank_of(summaries[r].x));
    }
    barrier();
    if (THREAD < GROUPS) {
        const uint own = group_ranks[THREAD];
        uint ahead = 0;
        for (uint first = 0; first < GROUPS; first += 16) {
            [[unroll]] for (uint i = 0; i < 16; i++) ahead += uint(group_ranks[first + i] > own);
        }
        if (ahead == 0) atomicExchange(best_rank, own);
        if (ahead < count) atomicMin(group_floor, own);
    }
    barrier();
    Outline row = Outline(best_rank != BROKEN, logit_of(best_rank), group_floor);
    if (count > MOST_BY_GROUPS) row.floor_rank = count > SLICES ? 0 : threshold(COUNT_SLICES, 0, count, 0, 0);
    return row;
}

// Finds the candidates and fills the shortlist. Returns whether that had room.
bool gather_candidates(uint floor_rank, float best) {
    FOR_OWN(slice, SLICES) {
        const vec2 summary = summary_of(slice);
        if (rank_of(summary.x) >= floor_rank) live_slices[atomicAdd(live_count, 1)] = 2 * slice + uint(summary.y < 0);
    }
    barrier();
    // A thread starts all its loads before it waits for any.
    const uint SHARERS = 16, OWN = SLICE / SHARERS;
    uint place = 0;
    for (uint part = THREAD; part < live_count * SHARERS && place < SHORTLIST; part += THREADS) {
        const uint live_slice = live_slices[part / SHARERS];
        Candidate items[OWN];
        [[unroll]] for (uint i = 0; i < OWN; i++) items[i] = candidate_in(live_slice, i * SHARERS + part % SHARERS);
        [[unroll]] for (uint i = 0; i < OWN; i++) {
            if (!items[i].real || rank_of(items[i].logit) < floor_rank) continue;
            place = atomicAdd(listed, 1);
            if (place >= SHORTLIST) continue;
            listed_tokens[place] = items[i].token;
            shortlist[place] = uvec2(rank_of(items[i].logit), exp(items[i].logit - best) * LISTED_BEST + 0.5);
        }
    }
    barrier();
    return listed <= SHORTLIST;
}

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
    if (THREAD == 0) winner = NO_BEST;
    barrier();
    if (own.token != NO_TOKEN) atomicMax(winner.rank, own.rank);
    barrier();
    if (own.rank == winner.rank) atomicMin(winner.token, own.token);
    barrier();
    return winner;
}
