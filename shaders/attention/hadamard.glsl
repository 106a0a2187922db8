// The arithmetic of ops::Hadamard. The includer declares HADAMARD_BLOCK, which is at most 2 * THREADS.

shared vec2 staged[THREADS];  // the includer's too, between calls

// Every thread of the workgroup calls this with two neighbouring values, and consecutive threads hold a block.
vec2 hadamard(vec2 x) {
    const uint thread = gl_LocalInvocationID.x;
    x = vec2(x.x + x.y, x.x - x.y);
    [[unroll]] for (uint stride = 1; stride < HADAMARD_BLOCK / 2; stride *= 2) {
        staged[thread] = x;
        barrier();
        x = staged[thread ^ stride] + ((thread & stride) == 0 ? x : -x);
        barrier();
    }
    return x * inversesqrt(float(HADAMARD_BLOCK));
}
