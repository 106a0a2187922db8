#version 450
// The second half of ops::ExpertBlock for few slots: the down projection, and the sum over a row's slots. A workgroup
// has a crew of experts/dots.glsl for each of those. A bad id needs no check, as its inputs are NaN.
// Grid: rows, outputs.
#extension GL_EXT_integer_dot_product : require
#include "lib/common.glsl"
#include "lib/subgroup.glsl"

layout(constant_id = 2) const uint COLUMNS = 32;
layout(constant_id = 3) const bool ALIGNED = true;
layout(constant_id = 4) const uint TILES = 2;
layout(constant_id = 5) const uint USED = 1;
const uint SPLIT = SUBGROUPS / USED;

layout(push_constant) uniform Args {
    Address weights;
    Address bias;    // or absent
    Address scales;  // unless `has_scales`, this points at any word
    Address ids, shares, source, result, codebook;
    uint tile_bytes;
    uint outputs;  // whole tiles
    uint experts, has_scales, residual;
    GRID_SLICE;
} args;

#include "experts/dots.glsl"

uint expert;
float slot_share;

uint first_output_of(uint tile) { return min(WORKGROUP.y * CREW_ROWS + tile * TILE_ROWS, args.outputs - TILE_ROWS); }

Spot spot_of(uint tile, uint row, uint block) {
    const uint first_row = expert * args.outputs + first_output_of(tile);
    return Spot(args.weights, first_row / TILE_ROWS * args.tile_bytes, block, row);
}

// The last subgroup also brings the residual.
vec2 factor_and_addend(uint tile, uint row) {
    const uint column = first_output_of(tile) + row;
    const float scale = Floats(args.scales).at[args.has_scales != 0 ? expert : 0];
    const float bias = args.bias != Address(0) ? Floats(args.bias).at[expert * args.outputs + column] : 0;
    const bool brings = args.residual != 0 && gl_SubgroupID == SUBGROUPS - 1;
    const float residual = brings ? OutFloats(args.result).at[WORKGROUP.x * args.outputs + column] : 0;
    return vec2(slot_share * (args.has_scales != 0 ? scale : 1), slot_share * bias + residual);
}

void main() {
    const uint row = WORKGROUP.x, slot = row * USED + gl_SubgroupID / SPLIT;
    expert = min(Words(args.ids).at[slot], args.experts - 1);
    slot_share = Floats(args.shares).at[slot];
    multiply_slot(slot);
    for (uint i = gl_LocalInvocationID.x; i < CREW_ROWS; i += THREADS) {
        const uint column = WORKGROUP.y * CREW_ROWS + i;
        if (column < args.outputs) OutFloats(args.result).at[row * args.outputs + column] = total_of(i);
    }
}
