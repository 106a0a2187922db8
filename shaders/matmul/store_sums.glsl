// The end of a product on cooperative matrices: sums pass through slabs in shared memory, where their split parts are
// added up, and leave through the epilogue four outputs at a time. The includer has defined
//   mat4x2 load_quad_addends(token, output)   two addends for each of four outputs
//   float scale_of(token)                     which undoes the narrowing
//   float epilogue(product, up, addends)
//   void store_quad(token, output, values)
// and these must allow for tokens and outputs that do not exist.

void sync_parts() {
    if (SPLIT == 1) subgroup_sync();
    if (SPLIT > 1) barrier();
}

// For the N tokens of sums[..., j].
void store_sums(uint j, uint part) {
    const uint QUADS = OUTPUT_TILES * M / 4, ROUNDS = CEIL_DIV(N * QUADS, SPLIT * LANES);
    const uint first = first_token + j * N, own = part * LANES + gl_SubgroupInvocationID;
    [[unroll]] for (uint i = 0; i < A_TILES; i++) {
        coopMatStore(sums[i * B_TILES + j], slabs, gl_SubgroupID * SLAB + i * M / 4, SLAB_STRIDE, BY_COLUMN);
    }
    mat4x2 addends[ROUNDS];
    float scales[ROUNDS];
    [[unroll]] for (uint r = 0; r < ROUNDS; r++) {
        const uint i = r * SPLIT * LANES + own;
        if (i < N * QUADS) addends[r] = load_quad_addends(first + i / QUADS, first_output + i % QUADS * 4);
        scales[r] = scale_of(first + i / QUADS);
    }
    sync_parts();
    [[unroll]] for (uint r = 0; r < ROUNDS; r++) {
        const uint i = r * SPLIT * LANES + own;
        if (i >= N * QUADS) continue;
        precise vec4 total = vec4(0), up = vec4(0);
        [[unroll]] for (uint p = 0; p < SPLIT; p++) {
            const uint at = (gl_SubgroupID - part + p) * SLAB + i / QUADS * SLAB_STRIDE + i % QUADS;
            total += uintBitsToFloat(slabs[at]);
            if (GATED) up += uintBitsToFloat(slabs[at + QUADS]);
        }
        total = total * weight_unit(false) * scales[r];
        up = up * weight_unit(true) * scales[r];
        [[unroll]] for (uint e = 0; e < 4; e++) total[e] = epilogue(total[e], up[e], addends[r][e]);
        store_quad(first + i / QUADS, first_output + i % QUADS * 4, total);
    }
    if (j + 1 < B_TILES) sync_parts();
}

// NVIDIA's driver leaves a loop here rolled once a format's decoder passes some size, whatever the hint. The sums then
// live in memory, and the kernel is up to ten times slower.
void store_all_sums(uint part) {
    store_sums(0, part);
    if (B_TILES > 1) store_sums(1, part);
    if (B_TILES > 2) store_sums(2, part);
    if (B_TILES > 3) store_sums(3, part);
    if (B_TILES > 4) store_sums(4, part);
}
