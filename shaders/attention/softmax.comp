#version 450
// The second pass of unfused attention: a workgroup turns one query's scores into probabilities, in place.
#include "lib/common.glsl"
#include "lib/reduce.glsl"
#include "attention/unfused.glsl"

void main() {
    const uint thread = gl_LocalInvocationID.x, last = place_of(ROW).position;
    float largest = LOWEST;
    for (uint i = thread; i <= last; i += THREADS) largest = max(largest, SCORE(i));
    largest = workgroup_max(largest);
    float sum = 0;
    for (uint i = thread; i <= last; i += THREADS) sum += exp(SCORE(i) - largest);
    sum = workgroup_sum(sum);
    for (uint i = thread; i <= last; i += THREADS) SCORE(i) = exp(SCORE(i) - largest) / sum;
}
