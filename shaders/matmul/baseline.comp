#version 450
// ops::Matmul without its norm, in f32. A workgroup takes two tiles of weights (a gate's and an up's, if GATED) and
// TOKENS tokens, and its threads share out the blocks. The order of sums does not depend on TOKENS.
// Grid: tokens, outputs.
#include "lib/common.glsl"

layout(constant_id = 1) const uint COLUMNS = 32;
layout(constant_id = 2) const bool ALIGNED = true;
layout(constant_id = 3) const uint GATE = 0;
layout(constant_id = 4) const uint TOKENS = 1;
layout(constant_id = 5) const bool PRECISE = false;  // nor does the rounding, which is otherwise up to the compiler

#include "lib/quads.glsl"
#include "matmul/product.glsl"

const uint PARTS = THREADS / TILE_ROWS;
shared vec2 partial[TOKENS * THREADS];  // [token][part][row], for both tiles

vec2 plus_products(vec2 sums, vec4 a, vec4 b, vec4 x) {
    if (!PRECISE) return sums + vec2(dot(a, x), dot(b, x));
    precise vec2 chain = sums;
    [[unroll]] for (uint i = 0; i < 4; i++) chain = fma(vec2(a[i], b[i]), vec2(x[i]), chain);
    return chain;
}

void main() {
    load_format_tables();
    const uint thread = gl_LocalInvocationID.x, row = thread % TILE_ROWS;
    const uint first_token = WORKGROUP.x * TOKENS;
    const uint first_output = WORKGROUP.y * (GATED ? 1 : 2) * TILE_ROWS + row;
    const uint second_output = first_output + (GATED ? 0 : TILE_ROWS);

    vec2 sums[TOKENS];
    [[unroll]] for (uint t = 0; t < TOKENS; t++) sums[t] = vec2(0);
    for (uint block = thread / TILE_ROWS; block < BLOCKS; block += PARTS) {
        const Block first = load_weights(false, first_output, block);
        const Block second = load_weights(GATED, second_output, block);
        [[dont_unroll]] for (uint quad = 0; quad < 8; quad++) {
            const vec4 a = block_quad(first, quad), b = block_quad(second, quad);
            [[unroll]] for (uint t = 0; t < TOKENS; t++) {
                const vec4 x = load_quad(args.source, min(first_token + t, args.tokens - 1), block * 8 + quad);
                sums[t] = plus_products(sums[t], a, b, x);
            }
        }
    }

    [[unroll]] for (uint t = 0; t < TOKENS; t++) partial[t * THREADS + thread] = sums[t];
    barrier();
    const uint t = thread / TILE_ROWS;
    if (t >= TOKENS) return;
    precise vec2 total = vec2(0);
    for (uint part = 0; part < PARTS; part++) total += partial[t * THREADS + part * TILE_ROWS + row];
    const uint token = first_token + t;
    store_result(token, first_output, epilogue(total.x, total.y, load_addends(token, first_output)));
    if (!GATED) store_result(token, second_output, epilogue(total.y, 0, load_addends(token, second_output)));
}
