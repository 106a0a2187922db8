// What experts/product and experts/one_row share: their arguments and their epilogue.

layout(push_constant) uniform Args {
    Address weights;  // rows `first_row` to `first_row + weight_rows` of the stacked experts
    Address bias;     // or absent
    Address scales;   // unless `has_scales`, this points at any word
    Address ids;
    Address teams;  // unless `has_teams`, each slot is a team, and this points at any word
    Address source, result, codebook;
    uint tile_bytes, first_row, weight_rows;
    uint outputs, experts, used, has_ids, has_teams, has_scales;
    uint slots_per_input;
    GRID_SLICE;
} args;

#include "experts/slots.glsl"
#include "experts/stack.glsl"

void store_product(uint slot, uint expert, uint column, float product) {
    const float scale = Floats(args.scales).at[args.has_scales != 0 ? min(expert, args.experts - 1) : 0];
    precise float value = args.has_scales != 0 ? product * scale : product;
    if (args.bias != Address(0)) value += Floats(args.bias).at[stacked_row_of(expert, column)];
    store_or_nan(args.result, slot * args.outputs + column, expert < args.experts, value);
}
