#version 450
// The first pass of ops::Sample and ops::Score, and the only one that reads every logit. For each *slice* of 128 it
// finds the largest and the *mass*, the sum of exp(logit - largest), so that the second pass can skip nearly all
// slices. The mass is zero if a logit was not finite. With ADJUST it first applies the biases, the penalties and the
// mask. Only a slice that those touch is written to `adjusted`, and its mass is negated to say so.
// Grid: tokens, rows.
#include "lib/common.glsl"
#include "lib/tokens.glsl"
#include "sampling/draws.glsl"

layout(constant_id = 1) const bool ADJUST = false;

layout(push_constant) uniform Args {
    Address logits, draws, biases, recent, latest, masks;
    Address adjusted;   // f32 [rows][vocabulary]
    Address summaries;  // vec2 [rows][slices]
    uint vocabulary;
    GRID_SLICE;
} args;

const uint SLICE = 128, SLICES = 8, TOKENS = SLICES * SLICE, MASK_WORDS = TOKENS / 32;
const uint SHARERS = 16, OWN = SLICE / SHARERS;  // the threads of one slice, and the logits of one thread

#define THREAD gl_LocalInvocationID.x
#define ROW WORKGROUP.y
#define FIRST (WORKGROUP.x * TOKENS)
#define FOR_LOGITS(i) [[unroll]] for (uint i = 0; i < OWN; i++)

shared float biases[TOKENS];
shared uint repeats[TOKENS];
shared uint mask[MASK_WORDS];
shared uint touches[SLICES];
shared vec2 partial[THREADS];

float logits[OWN];

// Counting from FIRST.
uint index_of(uint own) { return THREAD / SHARERS * SLICE + own * SHARERS + THREAD % SHARERS; }

void collect_adjustments(Draw draw, uint count) {
    FOR_LOGITS(i) {
        biases[i * THREADS + THREAD] = 0;
        repeats[i * THREADS + THREAD] = 0;
    }
    if (THREAD < SLICES) touches[THREAD] = 0;
    if (THREAD < MASK_WORDS) mask[THREAD] = draw.mask_words == 0 ? ~0u : 0;
    barrier();
    for (uint i = THREAD; i < draw.bias_count; i += THREADS) {
        const uint entry = 2 * (draw.first_bias + i), index = Words(args.biases).at[entry] - FIRST;
        const float bias = Floats(args.biases).at[entry + 1];
        if (index >= count) continue;
        biases[index] = max(bias, -1e30);
        atomicOr(touches[index / SLICE], 1);
    }
    for (uint i = THREAD; i < draw.recent_count; i += THREADS) {
        const uint index = resolve_token(Words(args.recent).at[draw.first_recent + i], args.latest) - FIRST;
        if (index >= count) continue;
        atomicAdd(repeats[index], 1);
        atomicOr(touches[index / SLICE], 1);
    }
    if (THREAD < MASK_WORDS && draw.mask_words > 0) {
        const uint word = FIRST / 32 + THREAD;
        if (word < draw.mask_words) mask[THREAD] = Words(args.masks).at[draw.first_mask + word];
        if (mask[THREAD] != ~0u) atomicOr(touches[THREAD * 32 / SLICE], 1);
    }
    barrier();
}

void adjust_slice(Draw draw, uint count) {
    FOR_LOGITS(i) {
        const uint index = index_of(i);
        float logit = logits[i] + biases[index];
        if (repeats[index] > 0) {
            logit = logit > 0 ? logit / draw.repeat_penalty : logit * draw.repeat_penalty;
            logit -= repeats[index] * draw.frequency_penalty + draw.presence_penalty;
        }
        if ((mask[index / 32] >> index % 32 & 1) == 0) logit = LOWEST;
        logits[i] = logit;
        if (index < count) OutFloats(args.adjusted).at[ROW * args.vocabulary + FIRST + index] = logit;
    }
}

void store_summary(uint slice, bool touched) {
    float best = LOWEST, mass = 0;
    bool broken = false;
    [[unroll]] for (uint i = 0; i < SHARERS; i++) best = max(best, partial[i * SLICES + slice].x);
    [[unroll]] for (uint i = 0; i < SHARERS; i++) {
        const vec2 part = partial[i * SLICES + slice];
        mass += part.y * exp(part.x - best);
        broken = broken || part.y == 0;
    }
    const uint entry = 2 * (ROW * CEIL_DIV(args.vocabulary, SLICE) + FIRST / SLICE + slice);
    OutFloats(args.summaries).at[entry] = best;
    OutFloats(args.summaries).at[entry + 1] = broken ? 0 : touched ? -mass : mass;
}

void main() {
    const uint count = min(TOKENS, args.vocabulary - FIRST);
    Draw draw;
    if (ADJUST) draw = Draws(args.draws).at[ROW];
    FOR_LOGITS(i) logits[i] = Floats(args.logits).at[ROW * args.vocabulary + FIRST + min(index_of(i), count - 1)];
    bool all_finite = true;
    FOR_LOGITS(i) all_finite = all_finite && finite(logits[i]);

    const bool adjusts = ADJUST && draw.bias_count + draw.recent_count + draw.mask_words > 0;
    if (adjusts) {
        collect_adjustments(draw, count);
        if (touches[THREAD / SHARERS] != 0) adjust_slice(draw, count);
    }

    float best = LOWEST, mass = 0;
    FOR_LOGITS(i) logits[i] = index_of(i) < count ? clamp(logits[i], LOWEST, -LOWEST) : LOWEST;
    FOR_LOGITS(i) best = max(best, logits[i]);
    FOR_LOGITS(i) mass += exp(logits[i] - best);
    partial[THREAD % SHARERS * SLICES + THREAD / SHARERS] = all_finite ? vec2(best, mass) : vec2(0);
    barrier();
    if (THREAD * SLICE < count) store_summary(THREAD, adjusts && touches[THREAD] != 0);
}
