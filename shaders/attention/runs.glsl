// For kernels that take one row at a time; follows cache.glsl and scoring.glsl. The includer declares `args.runs` and
// `args.run_count`.

// The first position that a row sees, and the end.
uvec2 seen_by(uint row) {
    // Comes first: under GPU-assisted validation, lavapipe crashes if a kernel's first load is inside a loop.
    const uint position = place_of(row).position;
    uint rows_left = 1;
    if (!CAUSAL) {
        for (uint run = 0; run < args.run_count; run++) {
            const uint within = row - Words(args.runs).at[2 * run], rows = Words(args.runs).at[2 * run + 1];
            if (within < rows) rows_left = rows - within;
        }
    }
    return seen_from(position, position + rows_left);
}
