#version 450
// ops::Matmul on cooperative matrices, for activations from matmul/narrow. Grid: tokens, outputs.
// matmul/accumulate.glsl has the main loop.
#include "lib/common.glsl"
#include "lib/matrix.glsl"
#include "matmul/fragments.glsl"

layout(constant_id = 16) const uint COLUMNS = 32;
layout(constant_id = 17) const uint GATE = 0;
layout(constant_id = 18) const uint A_TILES = 2;  // matrices of M outputs in a subgroup; if GATED, half are the gate's
layout(constant_id = 19) const uint B_TILES = 1;  // matrices of N tokens in a subgroup; at most 5
layout(constant_id = 20) const uint SPLIT = 1;    // subgroups that share out the columns of the same outputs
layout(constant_id = 21) const bool SUBNORMAL = false;  // see matmul/halves.glsl
layout(constant_id = 22) const bool ALIGNED = true;     // the results and the bias can be taken 16 bytes at a time
layout(constant_id = 23) const uint TURNS = 1;
// There is one token, which every workgroup narrows for itself: that is quicker than a dispatch. ALIGNED covers it too.
layout(constant_id = 24) const bool NARROWS = false;
layout(constant_id = 25) const bool NORM = false;  // only if NARROWS

#include "matmul/product.glsl"
#include "matmul/accumulate.glsl"

float token_scale;  // if NARROWS

float weight_bound(bool up) { return up ? args.up_bound : args.weight_bound; }
float scale_of(uint token) { return NARROWS ? token_scale : Floats(args.factors).at[min(token, args.tokens - 1)]; }

void prefetch_halves(uint step, uint group) {
    const uint octet = (min(step, STEPS - 1) * args.padded_tokens + first_token) / 8;
    const uvec2 own = lane_place(B_LINE_LANES, B_LINE_STEP, B_SLOT_LANES, B_SLOT_STEP);
    Words4 panel = Words4(advanced(args.source, (octet * OCTET + in_panel(own)) * 16));
    [[unroll]] for (uint j = 0; j < B_TILES; j++) [[unroll]] for (uint unit = 0; unit < B_UNITS; unit++) {
        const uvec2 at = unit_place(unit, N, B_LINE_STEP, B_SLOT_STEP);
        if (NARROWS) {  // the token stands in every line
            next_halves[j * B_UNITS + unit] = slabs[halves_at(min(step, STEPS - 1), group, own.y + at.y)];
        } else {
            next_halves[j * B_UNITS + unit] = panel.at[j * N / 8 * OCTET + in_panel(at) + group * GROUP];
        }
    }
}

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

#include "matmul/store_sums.glsl"

void main() {
    const uint part = gl_SubgroupID % SPLIT;
    first_output = (WORKGROUP.y * (SUBGROUPS / SPLIT) + gl_SubgroupID / SPLIT) * OUTPUT_TILES * M;
    first_token = WORKGROUP.x * B_TILES * N;

    [[unroll]] for (uint i = 0; i < A_TILES * B_TILES; i++) sums[i] = Sums(0);
    prefetch_weights(part);
    if (NARROWS) {
        token_scale = narrow_token(args.source, args.factors, 0, args.epsilon);
        barrier();
    }
    prefetch_halves(part, 0);
    load_format_tables();
    accumulate(part);
    store_all_sums(part);
}
