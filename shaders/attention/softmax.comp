#version 450
// The second pass of unfused attention: a workgroup turns one query's scores into probabilities, in place.
#include "lib/common.glsl"
#include "lib/reduce.glsl"
#include "attention/unfused.glsl"

void main() {
    const uvec2 seen = seen_by(ROW);
    const uint first = seen.x + gl_LocalInvocationID.x;
    const float sink = SINKS ? sink_of(QUERY) : LOWEST;
    float largest = sink;
    for (uint i = first; i < seen.y; i += THREADS) largest = max(largest, SCORE(i));
    largest = workgroup_max(largest);
    float sum = 0;
    for (uint i = first; i < seen.y; i += THREADS) sum += exp(SCORE(i) - largest);
    sum = workgroup_sum(sum) + (SINKS ? exp(sink - largest) : 0);
    for (uint i = first; i < seen.y; i += THREADS) SCORE(i) = exp(SCORE(i) - largest) / sum;
}
