// Reading rows of COLUMNS floats, four at a time. The includer declares COLUMNS, and ALIGNED, which promises that
// every row starts at a multiple of 16 bytes.

// Zero past the end of the row.
vec4 load_quad(Address rows, uint row, uint quad) {
    const uint QUADS = CEIL_DIV(COLUMNS, 4);
    vec4 values = vec4(0);
    if (ALIGNED) {
        // A load that always happens can be issued early, together with its neighbours.
        const vec4 nearest = Floats4(rows).at[row * QUADS + min(quad, QUADS - 1)];
        if (quad < QUADS) values = nearest;
    } else {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            if (4 * quad + i < COLUMNS) values[i] = Floats(rows).at[row * COLUMNS + 4 * quad + i];
        }
    }
    return values;
}
