#version 450
// Brings activations, norm included, into one of the forms of matmul/forms.glsl. A thread takes a *part*, which is half
// a block. Grid: tokens, columns.
#include "lib/common.glsl"
#include "lib/scaling.glsl"
#include "lib/subgroup.glsl"

layout(constant_id = 2) const uint COLUMNS = 32;
layout(constant_id = 3) const bool ALIGNED = true;
layout(constant_id = 4) const bool NORM = false;
layout(constant_id = 5) const uint FORM = 0;

layout(push_constant) uniform Args {
    Address source, norm_weight, result;
    uint tile_tokens, steps, step_blocks;
    float epsilon;
    GRID_SLICE;
} args;

#include "lib/quads.glsl"
#include "matmul/forms.glsl"

shared float partial_squares[SUBGROUPS];

uint part, first_vector;
vec4 quads[4];

float inverse_rms_of(uint token, uint thread) {
    float squares = 0;
    [[unroll]] for (uint round = 0; round < CEIL_DIV(COLUMNS, 4 * THREADS); round++) {
        const vec4 quad = load_quad(args.source, token, round * THREADS + thread);
        squares += dot(quad, quad);
    }
    squares = lanes_sum(squares, 1, LANES);
    if (subgroupElect()) partial_squares[gl_SubgroupID] = squares;
    barrier();
    squares = 0;
    [[unroll]] for (uint s = 0; s < SUBGROUPS; s++) squares += partial_squares[s];
    return inverse_rms(squares, COLUMNS, args.epsilon);
}

void store(uint vector, uvec4 bits) { OutWords4(args.result).at[first_vector + vector * args.step_blocks] = bits; }

// The low byte of each, in the order of a quad's codes.
uint packed_bytes(ivec4 values) {
    const uvec4 bytes = uvec4(values) & 255;
    return bytes.x | bytes.z << 8 | bytes.y << 16 | bytes.w << 24;
}

ivec4 low_bytes(ivec4 values) { return bitfieldExtract(values, 0, 8); }
int sum_of(ivec4 values) { return values.x + values.y + values.z + values.w; }

uint largest_of_block() {
    uint largest = 0;
    [[unroll]] for (uint q = 0; q < 4; q++) largest = max(largest, magnitude_bits(quads[q]));
    return lanes_max(largest, 1, 2);
}

void store_wide(float factor) {
    const Scaling scaling = scaling_for(largest_of_block());
    uvec4 high, low;
    int total = 0;
    [[unroll]] for (uint q = 0; q < 4; q++) {
        const ivec4 whole = ivec4(roundEven(quads[q] * scaling.down));
        high[q] = packed_bytes(whole - low_bytes(whole) >> 8);
        low[q] = packed_bytes(whole);
        total += sum_of(whole);
    }
    const float scale = scaling.up * factor, sum = total * scale, other = subgroupShuffleXor(sum, 1);
    store(part, high);
    store(2 + part, low);
    if (part == 0) store(4, floatBitsToUint(vec4(scale, sum + other, sum, other)));
}

void store_paired(float factor) {
    // With so few bits the largest magnitude is stretched to the limit, where a high byte can still make up for 16 c.
    const uint largest = largest_of_block();
    Scaling scaling = scaling_for(largest);
    const float share = max(uintBitsToFloat(largest) * scaling.down / (119 * 256), 0.5);
    scaling = Scaling(scaling.down / share, scaling.up * share);
    uvec4 high;
    uvec2 low;
    ivec2 totals = ivec2(0);  // of the values, and of the low bytes
    [[unroll]] for (uint q = 0; q < 4; q += 2) {
        const ivec4 sixteenths = ivec4(roundEven(quads[q + 1] * scaling.down / 16));
        const ivec4 whole = sixteenths + 16 * ivec4(roundEven((quads[q] * scaling.down - sixteenths) / 16));
        const ivec4 both = low_bytes(whole);
        high[q] = packed_bytes(whole - both >> 8);
        high[q + 1] = packed_bytes(sixteenths - both >> 4);
        low[q / 2] = packed_bytes(both);
        totals += ivec2(sum_of(whole + 16 * sixteenths), sum_of(both));
    }
    totals += subgroupShuffleXor(totals, 1);
    const uvec2 other_low = subgroupShuffleXor(low, 1);
    const float scale = scaling.up * factor;
    store(part, high);
    store(2 + part, part == 0 ? uvec4(low, other_low) : uvec4(floatBitsToUint(vec2(1, totals.x) * scale), totals));
}

void main() {
    const uint token = WORKGROUP.x, thread = gl_SubgroupID * LANES + gl_SubgroupInvocationID;
    const uint block = (WORKGROUP.y * THREADS + thread) / 2;
    part = thread % 2;
    [[unroll]] for (uint q = 0; q < 4; q++) {
        quads[q] = load_quad(args.source, token, 8 * block + 4 * part + q);
        if (NORM) quads[q] *= load_quad(args.norm_weight, 0, 8 * block + 4 * part + q);
    }
    float factor = 1;
    if (NORM) factor = inverse_rms_of(token, thread);
    if (block >= args.steps * args.step_blocks) return;

    const uint step = token / args.tile_tokens * args.steps + block / args.step_blocks;
    const uint line = step * args.tile_tokens + token % args.tile_tokens;
    first_vector = line * BLOCK_VECTORS * args.step_blocks + block % args.step_blocks;
    if (FORM == WIDE) store_wide(factor);
    if (FORM == PAIRED) store_paired(factor);
    if (FORM == FLOATS) [[unroll]] for (uint q = 0; q < 4; q++) store(4 * part + q, floatBitsToUint(quads[q] * factor));
}
