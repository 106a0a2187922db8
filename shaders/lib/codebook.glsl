// Format::codebook, in shared memory, where look-ups at random are several times as fast as through a cache.
// The decoder declares ENTRIES, and defines CODEBOOK_ENTRY as their type.

layout(buffer_reference, buffer_reference_align = 16) readonly buffer Codebook { CODEBOOK_ENTRY at[]; };
shared CODEBOOK_ENTRY codebook[ENTRIES];

void load_format_tables() {
    for (uint first = 0; first < ENTRIES; first += THREADS) {
        const uint i = first + gl_LocalInvocationID.x;
        if (i < ENTRIES) codebook[i] = Codebook(args.codebook).at[i];
    }
    barrier();
}
