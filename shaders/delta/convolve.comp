#version 450
// Steps 1 and 2 of ops::DeltaNet, and the factors of step 3. Grid: the heads of queries, keys and values; rows.
#include "lib/common.glsl"
#include "lib/reduce.glsl"
#include "delta/layer.glsl"
#include "delta/inputs.glsl"

const uint OWN = CEIL_DIV(HEAD_SIZE, THREADS);
shared uint own_run;

Run run_of(uint row) {
    if (gl_LocalInvocationID.x == 0) own_run = 0;
    barrier();
    for (uint run = gl_LocalInvocationID.x; run < args.run_count; run += THREADS) {
        if (row - Words(args.runs).at[2 * run] < Words(args.runs).at[2 * run + 1]) own_run = run;
    }
    barrier();
    return run_at(min(own_run, args.run_count - 1));
}

void store_factors(uint row, uint head, bool stores) {
    const vec2 factors = factors_of(row, head);
    const uint thread = gl_LocalInvocationID.x;
    if (stores && thread < 2) {
        OutFloats(args.factors).at[2 * (row * args.value_heads + head) + thread] = thread == 0 ? factors.x : factors.y;
    }
}

void main() {
    const uint thread = gl_LocalInvocationID.x, head = WORKGROUP.x, row = WORKGROUP.y;
    // Comes first: under GPU-assisted validation, lavapipe crashes if a kernel's first load is inside a loop.
    store_factors(row, min(head, args.value_heads - 1), head < args.value_heads);
    const Run run = run_of(row);
    float own[OWN], squares = 0;
    [[unroll]] for (uint i = 0; i < OWN; i++) {
        const uint channel = head * HEAD_SIZE + min(i * THREADS + thread, HEAD_SIZE - 1);
        const float value = convolved(run, row - run.first_row, channel);
        own[i] = i * THREADS + thread < HEAD_SIZE ? value : 0;
        squares += own[i] * own[i];
    }
    float scale = 1;
    if (head < 2 * args.key_heads) scale = inverse_rms(workgroup_sum(squares), 1, HEAD_EPSILON);
    if (head < args.key_heads) scale *= inversesqrt(float(HEAD_SIZE));
    [[unroll]] for (uint i = 0; i < OWN; i++) {
        const uint dim = i * THREADS + thread;
        if (dim < HEAD_SIZE) OutFloats(args.mixed).at[row * channels() + head * HEAD_SIZE + dim] = own[i] * scale;
    }
}
