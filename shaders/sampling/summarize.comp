#version 450
// The first pass of ops::Sample and ops::Score. For each *slice* of 128 logits it finds the largest and the sum of
// exp(logit - largest), so that the second pass can skip nearly all slices. The sum is negative if a logit was not
// finite. With ADJUST it first applies the biases and the penalties, and keeps the adjusted logits.
// Grid: tokens, rows.
#include "lib/common.glsl"
#include "lib/tokens.glsl"
#include "sampling/draws.glsl"

layout(constant_id = 1) const bool ADJUST = false;

layout(push_constant) uniform Args {
    Address logits, draws, biases, recent, latest;
    Address adjusted;   // f32 [rows][vocabulary]
    Address summaries;  // vec2 [rows][slices]
    uint vocabulary;
} args;

const uint SLICE = THREADS, SLICES = 8, TOKENS = SLICES * SLICE;
const uint SHARERS = THREADS / SLICES;  // threads that summarize one slice

shared float logits[TOKENS];
shared uint repeats[TOKENS];
shared vec2 partial[THREADS];
shared bool broken;

void adjust(uint row, uint first, uint count) {
    const uint thread = gl_LocalInvocationID.x;
    const Draw draw = Draws(args.draws).at[row];
    for (uint i = thread; i < draw.bias_count; i += THREADS) {
        const uint entry = 2 * (draw.first_bias + i), index = Words(args.biases).at[entry] - first;
        if (index < count) logits[index] += max(Floats(args.biases).at[entry + 1], -1e30);
    }
    for (uint i = thread; i < draw.recent_count; i += THREADS) {
        const uint index = resolve_token(Words(args.recent).at[draw.first_recent + i], args.latest) - first;
        if (index < count) atomicAdd(repeats[index], 1);
    }
    barrier();
    for (uint i = thread; i < count; i += THREADS) {
        float logit = logits[i];
        if (repeats[i] > 0) {
            logit = logit > 0 ? logit / draw.repeat_penalty : logit * draw.repeat_penalty;
            logit -= repeats[i] * draw.frequency_penalty + draw.presence_penalty;
        }
        logits[i] = logit = clamp(logit, LOWEST, -LOWEST);
        OutFloats(args.adjusted).at[row * args.vocabulary + first + i] = logit;
    }
    barrier();
}

void main() {
    const uint thread = gl_LocalInvocationID.x, row = gl_WorkGroupID.y, first = gl_WorkGroupID.x * TOKENS;
    const uint count = min(TOKENS, args.vocabulary - first);
    if (thread == 0) broken = false;
    barrier();
    bool all_finite = true;
    [[unroll]] for (uint s = 0; s < SLICES; s++) {
        const uint i = s * SLICE + thread;
        const float logit = Floats(args.logits).at[row * args.vocabulary + first + min(i, count - 1)];
        all_finite = all_finite && finite(logit);
        logits[i] = i < count ? logit : LOWEST;
        repeats[i] = 0;
    }
    if (!all_finite) broken = true;
    barrier();
    if (ADJUST) adjust(row, first, count);

    const uint own = thread / SHARERS * SLICE + thread % SHARERS;
    vec2 summary = vec2(LOWEST, 0);
    [[unroll]] for (uint i = 0; i < SLICE; i += SHARERS) summary.x = max(summary.x, logits[own + i]);
    [[unroll]] for (uint i = 0; i < SLICE; i += SHARERS) summary.y += exp(logits[own + i] - summary.x);
    partial[thread] = summary;
    barrier();

    if (thread * SLICE >= count) return;
    summary = vec2(LOWEST, 0);
    for (uint i = 0; i < SHARERS; i++) summary.x = max(summary.x, partial[thread * SHARERS + i].x);
    for (uint i = 0; i < SHARERS; i++) {
        summary.y += partial[thread * SHARERS + i].y * exp(partial[thread * SHARERS + i].x - summary.x);
    }
    const uint slice = row * CEIL_DIV(args.vocabulary, SLICE) + first / SLICE + thread;
    OutFloats(args.summaries).at[2 * slice] = summary.x;
    OutFloats(args.summaries).at[2 * slice + 1] = broken ? -1 : summary.y;
}
