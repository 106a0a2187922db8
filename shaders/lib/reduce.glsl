// Reductions over a workgroup whose size is a power of two, without subgroup operations. Every thread must call them.

shared float reduction[THREADS];

#define REDUCTION(name, combine)                                                            \
    float name(float value) {                                                               \
        const uint thread = gl_LocalInvocationID.x;                                         \
        reduction[thread] = value;                                                          \
        barrier();                                                                          \
        for (uint reach = THREADS / 2; reach > 0; reach /= 2) {                             \
            if (thread < reach) {                                                           \
                reduction[thread] = combine(reduction[thread], reduction[thread + reach]);  \
            }                                                                               \
            barrier();                                                                      \
        }                                                                                   \
        const float result = reduction[0];                                                  \
        barrier();                                                                          \
        return result;                                                                      \
    }

float add(float a, float b) { return a + b; }
REDUCTION(workgroup_sum, add)
REDUCTION(workgroup_max, max)
