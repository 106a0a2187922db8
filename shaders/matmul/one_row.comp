#version 450
// ops::Matmul for a token or two, norm included, with subgroups and integer dot products. Grid: tokens, outputs.
//
// A workgroup takes TILES tiles of weights, and its subgroups share out the blocks. A subgroup's lanes hold a few
// neighbouring blocks of all eight rows. They also load one quad each of those blocks' activations, narrow them
// together and pass them round, so nothing waits for another subgroup until the final sum. The norm's scale is
// applied last.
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
layout(constant_id = 8) const uint TOKENS = 1;

#include "lib/quads.glsl"
#include "matmul/product.glsl"

const uint OUTPUT_TILES = GATED ? TILES / 2 : TILES;
const uint SLOTS = LANES / TILE_ROWS;  // blocks that a subgroup takes at once

// The first of the eight lanes that load the activations for this lane's block.
uint first_loader() { return gl_SubgroupInvocationID % SLOTS * 8; }

#ifdef QUANTIZED

// A block of activations as 16-bit integers, each 256 * high + low. A single byte would take half the dot products,
// but errs about as much as 8-bit weights do, in every layer; the kernel waits for memory either way.
struct Activations {
    int high[8];
    int low[8];
    float scale;
    vec2 sums;  // of each half if SCALE_PER_HALF, else of both in x
};

Activations share(vec4 quad) {
    const Scaling scaling = scaling_for(lanes_max(magnitude_bits(quad), 1, 8));
    // Adding 1.5 * 2^23 rounds to an integer, in the low bits. The 128 makes the low byte a signed one.
    const uvec4 rounded = floatBitsToUint(quad * scaling.down + (12582912.0 + 128));
    const uint xy = bitfieldInsert(rounded.x, rounded.y, 16, 16), zw = bitfieldInsert(rounded.z, rounded.w, 16, 16);
    const int high = int((xy >> 8 & 0x00ff00ffu) | (zw & 0xff00ff00u));
    const int low = int(((xy & 0x00ff00ffu) | (zw << 8 & 0xff00ff00u)) ^ 0x80808080u);
    const float sum = lanes_sum(quad.x + quad.y + quad.z + quad.w, 1, SCALE_PER_HALF ? 4 : 8);

    const uint first = first_loader();
    Activations x;
    [[unroll]] for (uint q = 0; q < 8; q++) {
        x.high[q] = subgroupShuffle(high, first + q);
        x.low[q] = subgroupShuffle(low, first + q);
    }
    x.scale = subgroupShuffle(scaling.up, first);
    x.sums = vec2(subgroupShuffle(sum, first), SCALE_PER_HALF ? subgroupShuffle(sum, first + 4) : 0);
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
    vec2 products = vec2(high * 256 + low) * x.scale;
    if (ZERO_CODE != 0) products -= ZERO_CODE * x.sums;
    const float scaled = SCALE_PER_HALF ? dot(block_scales(block), products) : block_scales(block).x * products.x;
    return scaled - block_minimum(block) * (x.sums.x + x.sums.y);
}

#else

struct Activations {
    vec4 quads[8];
};

Activations share(vec4 quad) {
    Activations x;
    [[unroll]] for (uint q = 0; q < 8; q++) x.quads[q] = subgroupShuffle(quad, first_loader() + q);
    return x;
}

float multiply(Block block, Activations x) {
    float sum = 0;
    [[unroll]] for (uint q = 0; q < 8; q++) sum += dot(block_quad(block, q), x.quads[q]);
    return sum;
}

#endif

shared float partial[SUBGROUPS][TOKENS][TILES * TILE_ROWS];
shared float partial_squares[SUBGROUPS][TOKENS];

const uint OUTPUTS = OUTPUT_TILES * TILE_ROWS;
const uint OWN_RESULTS = CEIL_DIV(TOKENS * OUTPUTS, THREADS);

uint first_token, first_output;
float sums[TOKENS * TILES];
float squares[TOKENS];

void add_blocks(uint start) {
    const uint lane = gl_SubgroupInvocationID;
    Block weights[ROUNDS * TILES];
    vec4 quads[ROUNDS * TOKENS];
    vec4 factors[ROUNDS];
    [[unroll]] for (uint r = 0; r < ROUNDS; r++) {
        const uint first_block = (start + r * SUBGROUPS + gl_SubgroupID) * SLOTS;
        [[unroll]] for (uint t = 0; t < TOKENS; t++) {
            const uint token = TOKENS == 1 ? first_token : min(first_token + t, args.tokens - 1);
            quads[r * TOKENS + t] = load_quad(args.source, token, first_block * 8 + lane);
        }
        if (NORM) factors[r] = load_quad(args.factors, 0, first_block * 8 + lane);
        [[unroll]] for (uint i = 0; i < TILES; i++) {
            const uint output_index = first_output + i % OUTPUT_TILES * TILE_ROWS + lane / SLOTS;
            weights[r * TILES + i] = load_weights(i >= OUTPUT_TILES, output_index, first_block + lane % SLOTS);
        }
    }
    [[unroll]] for (uint r = 0; r < ROUNDS; r++) [[unroll]] for (uint t = 0; t < TOKENS; t++) {
        const vec4 quad = quads[r * TOKENS + t];
        if (NORM) squares[t] += dot(quad, quad);
        const Activations x = share(NORM ? quad * factors[r] : quad);
        [[unroll]] for (uint i = 0; i < TILES; i++) sums[t * TILES + i] += multiply(weights[r * TILES + i], x);
    }
}

void leave_sums() {
    const uint lane = gl_SubgroupInvocationID;
    [[unroll]] for (uint t = 0; t < TOKENS; t++) {
        [[unroll]] for (uint i = 0; i < TILES; i++) {
            const float sum = lanes_sum(sums[t * TILES + i], 1, SLOTS);
            if (lane % SLOTS == 0) partial[gl_SubgroupID][t][i * TILE_ROWS + lane / SLOTS] = sum;
        }
        const float sum = NORM ? lanes_sum(squares[t], 1, LANES) : 0;
        if (NORM && lane == 0) partial_squares[gl_SubgroupID][t] = sum;
    }
}

// The product of one output, and that of its `up`.
vec2 total_of(uint t, uint i) {
    vec2 total = vec2(0);
    float all_squares = 0;
    [[unroll]] for (uint s = 0; s < SUBGROUPS; s++) {
        total.x += partial[s][t][i];
        if (GATED) total.y += partial[s][t][OUTPUTS + i];
        if (NORM) all_squares += partial_squares[s][t];
    }
    return NORM ? total * inverse_rms(all_squares, COLUMNS, args.epsilon) : total;
}

void main() {
    const uint thread = gl_SubgroupID * LANES + gl_SubgroupInvocationID;
    first_token = gl_WorkGroupID.x * TOKENS;
    first_output = gl_WorkGroupID.y * OUTPUTS;

    vec2 addends[OWN_RESULTS];
    [[unroll]] for (uint r = 0; r < OWN_RESULTS; r++) {
        const uint i = r * THREADS + thread;
        if (i < TOKENS * OUTPUTS) addends[r] = load_addends(first_token + i / OUTPUTS, first_output + i % OUTPUTS);
    }
    [[unroll]] for (uint i = 0; i < TOKENS * TILES; i++) sums[i] = 0;
    [[unroll]] for (uint t = 0; t < TOKENS; t++) squares[t] = 0;
    [[dont_unroll]] for (uint start = 0; start * SLOTS < BLOCKS; start += ROUNDS * SUBGROUPS) add_blocks(start);
    leave_sums();
    barrier();

    [[unroll]] for (uint r = 0; r < OWN_RESULTS; r++) {
        const uint i = r * THREADS + thread;
        if (i >= TOKENS * OUTPUTS) return;
        const vec2 total = total_of(i / OUTPUTS, i % OUTPUTS);
        store_result(first_token + i / OUTPUTS, first_output + i % OUTPUTS, epilogue(total.x, total.y, addends[r]));
    }
}
