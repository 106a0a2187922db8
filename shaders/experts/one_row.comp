#version 450
// ops::ExpertMatmul for few slots. A workgroup is one crew of experts/dots.glsl. Grid: slots, outputs.
#extension GL_EXT_integer_dot_product : require
#include "lib/common.glsl"
#include "lib/bits.glsl"
#include "lib/subgroup.glsl"

layout(constant_id = 2) const uint COLUMNS = 32;
layout(constant_id = 3) const bool ALIGNED = true;
layout(constant_id = 4) const uint TILES = 2;
const uint SPLIT = SUBGROUPS;

#include "experts/product.glsl"
#include "experts/dots.glsl"

uint first_stacked_row;

Spot spot_of(uint tile, uint row, uint block) {
    const uint own = min(first_stacked_row + tile * TILE_ROWS + row - args.first_row, args.weight_rows - 1);
    return Spot(args.weights, own / TILE_ROWS * args.tile_bytes, block, own % TILE_ROWS);
}

vec2 factor_and_addend(uint tile, uint row) { return vec2(1, 0); }

void main() {
    const uint slot = WORKGROUP.x, expert = expert_of(slot), first_output = WORKGROUP.y * CREW_ROWS;
    first_stacked_row = stacked_row_of(expert, first_output);
    multiply_slot(slot / args.slots_per_input);
    for (uint i = gl_LocalInvocationID.x; i < CREW_ROWS; i += THREADS) {
        if (is_ours(expert, first_output + i)) store_product(slot, expert, first_output + i, total_of(i));
    }
}
