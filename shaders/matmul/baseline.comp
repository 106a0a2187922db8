#version 450
// ops::Matmul without its norm, in f32. A workgroup takes two tiles of weights (a gate's and an up's, if GATED) and
// TOKENS tokens, and its threads share out the blocks. The order of sums does not depend on TOKENS.
// Grid: tokens, outputs.
#include "lib/common.glsl"

layout(constant_id = 1) const uint COLUMNS = 32;
layout(constant_id = 2) const bool ALIGNED = true;
layout(constant_id = 3) const bool GATED = false;
layout(constant_id = 4) const uint TOKENS = 1;

#include "lib/quads.glsl"
#include "matmul/product.glsl"

const uint PARTS = THREADS / TILE_ROWS;
shared vec2 partial[TOKENS * THREADS];  // [token][part][row], for both tiles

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
                sums[t] += vec2(dot(a, x), dot(b, x));
            }
        }
    }

    [[unroll]] for (uint t = 0; t < TOKENS; t++) partial[t * THREADS + thread] = sums[t];
    barrier();
    const uint t = thread / TILE_ROWS;
    if (t >= TOKENS) return;
    vec2 total = vec2(0);
    for (uint part = 0; part < PARTS; part++) total += partial[t * THREADS + part * TILE_ROWS + row];
    const uint token = first_token + t;
    store_result(token, first_output, epilogue(total.x, total.y, load_addends(token, first_output)));
    if (!GATED) store_result(token, second_output, epilogue(total.y, 0, load_addends(token, second_output)));
}
