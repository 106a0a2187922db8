// The arithmetic of the products for one row; follows the decoder, lib/scaling.glsl and lib/subgroup.glsl.
//
// A subgroup's lanes hold SLOTS neighbouring blocks of a tile's eight rows. Each lane gives share() one quad of those
// blocks' activations, and gets back the whole block that multiply() needs for its own weights.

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

float over_halves(vec2 factors, vec2 sums) { return SCALE_PER_HALF ? dot(factors, sums) : factors.x * sums.x; }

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
    const float scaled = over_halves(block_scales(block), products);
    return UNSIGNED_ZERO != 0 ? scaled : scaled - over_halves(block_minimums(block), x.sums);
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
