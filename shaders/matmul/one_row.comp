#version 450
// ops::Matmul for one token, norm included, with subgroups and integer dot products. Grid: tokens, outputs.
//
// A workgroup takes TILES tiles of weights, and its subgroups share out the blocks. Eight neighbouring lanes hold
// the eight rows of a block. They also load one quad each of that block's activations, narrow them together and
// pass them round, so nothing waits for another subgroup until the final sum. The norm's scale is applied last.
#extension GL_EXT_integer_dot_product : require
#include "lib/common.glsl"
#include "lib/scaling.glsl"
#include "lib/subgroup.glsl"

layout(constant_id = 2) const uint COLUMNS = 32;
layout(constant_id = 3) const bool ALIGNED = true;
layout(constant_id = 4) const bool GATED = false;
layout(constant_id = 5) const bool NORM = false;
layout(constant_id = 6) const uint TILES = 2;   // if GATED, half of them are the gate's
layout(constant_id = 7) const uint ROUNDS = 1;  // blocks that a lane loads before it starts on the first

#include "lib/quads.glsl"
#include "matmul/product.glsl"

const uint OUTPUT_TILES = GATED ? TILES / 2 : TILES;
const uint BLOCKS_AT_ONCE = THREADS / TILE_ROWS;

#ifdef QUANTIZED

// A block of activations as 16-bit integers, each 256 * high + low. A single byte would take half the dot products,
// but errs about as much as 8-bit weights do, in every layer; the kernel waits for memory either way.
struct Activations {
    int high[8];
    int low[8];
    float scale;
    vec2 sums;  // of each half
};

Activations share(vec4 quad) {
    const Scaling scaling = scaling_for(lanes_max(magnitude_bits(quad), 1, 8));
    // Adding 1.5 * 2^23 rounds to an integer, in the low bits. The 128 makes the low byte a signed one.
    const uvec4 rounded = floatBitsToUint(quad * scaling.down + (12582912.0 + 128));
    const uint xy = bitfieldInsert(rounded.x, rounded.y, 16, 16), zw = bitfieldInsert(rounded.z, rounded.w, 16, 16);
    const int high = int((xy >> 8 & 0x00ff00ffu) | (zw & 0xff00ff00u));
    const int low = int(((xy & 0x00ff00ffu) | (zw << 8 & 0xff00ff00u)) ^ 0x80808080u);
    const float half_sum = lanes_sum(quad.x + quad.y + quad.z + quad.w, 1, 4);

    const uint first = gl_SubgroupInvocationID & ~7u;
    Activations x;
    [[unroll]] for (uint q = 0; q < 8; q++) {
        x.high[q] = subgroupShuffle(high, first + q);
        x.low[q] = subgroupShuffle(low, first + q);
    }
    x.scale = scaling.up;
    x.sums = vec2(subgroupShuffle(half_sum, first), subgroupShuffle(half_sum, first + 4));
    return x;
}

float multiply(Block block, Activations x) {
    ivec2 high = ivec2(0), low = ivec2(0);
    [[unroll]] for (uint q = 0; q < 8; q++) {
        const int codes = int(block_codes(block, q));
        const uint part = SCALE_PER_HALF ? q / 4 : 0;
        high[part] += dotPacked4x8EXT(codes, x.high[q]);
        low[part] += dotPacked4x8EXT(codes, x.low[q]);
    }
    const vec2 products = vec2(high * 256 + low) * x.scale;
    const float sum = x.sums.x + x.sums.y;
    const float scaled = SCALE_PER_HALF ? dot(block_scales(block), products - ZERO_CODE * x.sums)
                                        : block_scales(block).x * (products.x - ZERO_CODE * sum);
    return scaled - block_minimum(block) * sum;
}

#else

struct Activations {
    vec4 quads[8];
};

Activations share(vec4 quad) {
    Activations x;
    [[unroll]] for (uint q = 0; q < 8; q++) x.quads[q] = subgroupShuffle(quad, (gl_SubgroupInvocationID & ~7u) + q);
    return x;
}

float multiply(Block block, Activations x) {
    float sum = 0;
    [[unroll]] for (uint q = 0; q < 8; q++) sum += dot(block_quad(block, q), x.quads[q]);
    return sum;
}

#endif

shared float partial[SUBGROUPS][TILES * TILE_ROWS];
shared float partial_squares[SUBGROUPS];

void main() {
    const uint lane = gl_SubgroupInvocationID, thread = gl_SubgroupID * LANES + lane, row = lane % TILE_ROWS;
    const uint token = gl_WorkGroupID.x, first_output = gl_WorkGroupID.y * OUTPUT_TILES * TILE_ROWS;

    float sums[TILES];
    [[unroll]] for (uint i = 0; i < TILES; i++) sums[i] = 0;
    float squares = 0;
    [[dont_unroll]] for (uint start = 0; start < BLOCKS; start += ROUNDS * BLOCKS_AT_ONCE) {
        Block weights[ROUNDS * TILES];
        vec4 quads[ROUNDS];
        vec4 factors[ROUNDS];
        [[unroll]] for (uint r = 0; r < ROUNDS; r++) {
            const uint block = start + r * BLOCKS_AT_ONCE + thread / TILE_ROWS;
            quads[r] = load_quad(args.source, token, block * 8 + row);
            if (NORM) factors[r] = load_quad(args.factors, 0, block * 8 + row);
            [[unroll]] for (uint i = 0; i < TILES; i++) {
                weights[r * TILES + i] =
                    load_weights(i >= OUTPUT_TILES, first_output + i % OUTPUT_TILES * TILE_ROWS + row, block);
            }
        }
        [[unroll]] for (uint r = 0; r < ROUNDS; r++) {
            if (NORM) squares += dot(quads[r], quads[r]);
            const Activations x = share(NORM ? quads[r] * factors[r] : quads[r]);
            [[unroll]] for (uint i = 0; i < TILES; i++) sums[i] += multiply(weights[r * TILES + i], x);
        }
    }

    [[unroll]] for (uint i = 0; i < TILES; i++) {
        const float sum = lanes_sum(sums[i], TILE_ROWS, LANES);
        if (lane < TILE_ROWS) partial[gl_SubgroupID][i * TILE_ROWS + row] = sum;
    }
    if (NORM) {
        squares = lanes_sum(squares, 1, LANES);
        if (lane == 0) partial_squares[gl_SubgroupID] = squares;
    }
    barrier();

    for (uint i = thread; i < OUTPUT_TILES * TILE_ROWS; i += THREADS) {
        vec2 total = vec2(0);
        float all_squares = 0;
        [[unroll]] for (uint s = 0; s < SUBGROUPS; s++) {
            total.x += partial[s][i];
            if (GATED) total.y += partial[s][OUTPUT_TILES * TILE_ROWS + i];
            if (NORM) all_squares += partial_squares[s];
        }
        if (NORM) total *= inverse_rms(all_squares, COLUMNS, args.epsilon);
        store_product(token, first_output + i, total.x, total.y);
    }
}
