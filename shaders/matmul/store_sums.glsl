// The end of matmul/matrix: sums pass through slabs in shared memory, where their split parts are added up, and leave
// through the epilogue four outputs at a time.

// The bias and the residual of each of four outputs.
mat4x2 load_quad_addends(uint token, uint output_index) {
    mat4x2 addends;
    if (!ALIGNED) {
        [[unroll]] for (uint i = 0; i < 4; i++) addends[i] = load_addends(token, output_index + i);
        return addends;
    }
    vec4 bias = vec4(0), residual = vec4(0);
    if (!GATED && in_result(token, output_index)) {
        const uint quad = (token * args.result_stride + output_index) / 4;
        if (args.bias != Address(0)) bias = Floats4(args.bias).at[output_index / 4];
        if (args.residual != 0) residual = uintBitsToFloat(OutWords4(args.result).at[quad]);
    }
    return transpose(mat2x4(bias, residual));
}

void store_quad(uint token, uint output_index, vec4 values) {
    if (!ALIGNED) {
        [[unroll]] for (uint i = 0; i < 4; i++) store_result(token, output_index + i, values[i]);
    } else if (in_result(token, output_index)) {
        OutWords4(args.result).at[(token * args.result_stride + output_index) / 4] = floatBitsToUint(values);
    }
}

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
        scales[r] = NARROWS ? token_scale : Floats(args.factors).at[min(first + i / QUADS, args.tokens - 1)];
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
