#version 450
// The first half of ops::ExpertBlock for few slots: the gate and up projections, and their Glu. A workgroup is one crew
// of experts/dots.glsl, and the first half of its tiles are the gate's. Grid: slots, outputs.
#extension GL_EXT_integer_dot_product : require
#include "lib/common.glsl"
#include "lib/activations.glsl"
#include "lib/bits.glsl"
#include "lib/subgroup.glsl"

layout(constant_id = 2) const uint COLUMNS = 32;
layout(constant_id = 3) const bool ALIGNED = true;
layout(constant_id = 4) const uint TILES = 2;
layout(constant_id = 5) const uint ACTIVATION = 0;
const uint SPLIT = SUBGROUPS;

layout(push_constant) uniform Args {
    Address gate_weights, up_weights;
    Address gate_bias, up_bias;      // or absent
    Address gate_scales, up_scales;  // unless `has_scales`, these point at any word
    Address ids, source, result, codebook;
    uint tile_bytes;
    uint outputs, expert_rows;  // whole tiles; the second is from one expert to the next, in the weights and the biases
    uint experts, used, has_scales;
    float limit, up_offset;
    GRID_SLICE;
} args;

#include "experts/dots.glsl"

const uint OUTPUTS = CREW_ROWS / 2;
uint expert;

bool is_up(uint tile) { return tile >= TILES / 2; }

uint first_row_of(uint tile) {
    const uint first_output = WORKGROUP.y * OUTPUTS + tile % (TILES / 2) * TILE_ROWS;
    return expert * args.expert_rows + min(first_output, args.outputs - TILE_ROWS);
}

Spot spot_of(uint tile, uint row, uint block) {
    const uint start = first_row_of(tile) / TILE_ROWS * args.tile_bytes;
    return Spot(is_up(tile) ? args.up_weights : args.gate_weights, start, block, row);
}

vec2 factor_and_addend(uint tile, uint row) {
    const Address scales = is_up(tile) ? args.up_scales : args.gate_scales;
    const Address bias = is_up(tile) ? args.up_bias : args.gate_bias;
    const float scale = Floats(scales).at[args.has_scales != 0 ? expert : 0];
    return vec2(args.has_scales != 0 ? scale : 1, bias != Address(0) ? Floats(bias).at[first_row_of(tile) + row] : 0);
}

void main() {
    const uint slot = WORKGROUP.x, id = Words(args.ids).at[slot];
    expert = min(id, args.experts - 1);
    multiply_slot(slot / args.used);
    for (uint i = gl_LocalInvocationID.x; i < OUTPUTS; i += THREADS) {
        const float gate = total_of(i), up = total_of(OUTPUTS + i);
        const uint column = WORKGROUP.y * OUTPUTS + i;
        if (column >= args.outputs) return;
        const float factor = clamp(up, -args.limit, args.limit) + args.up_offset;
        store_or_nan(args.result, slot * args.outputs + column, id == expert && finite(gate) && finite(up),
                     activate(ACTIVATION, min(gate, args.limit)) * factor);
    }
}
