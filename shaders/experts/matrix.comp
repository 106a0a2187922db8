#version 450
// ops::ExpertMatmul on cooperative matrices. A workgroup takes one team from experts/teams, and some rows of its
// expert. The *members* of the team stand where matmul/matrix has tokens. Their inputs stay where matmul/narrow put
// them, and each lane fetches its own. Grid: teams, outputs.
//
// An expert has whole tiles of rows, and the results and the bias can be taken 16 bytes at a time.
#include "lib/common.glsl"
#include "lib/bits.glsl"
#include "lib/matrix.glsl"
#include "matmul/fragments.glsl"

// As in matmul/matrix.
layout(constant_id = 16) const uint COLUMNS = 32;
layout(constant_id = 17) const uint A_TILES = 2;
layout(constant_id = 18) const uint B_TILES = 1;
layout(constant_id = 19) const uint SPLIT = 1;
layout(constant_id = 20) const uint TURNS = 1;
layout(constant_id = 21) const bool SUBNORMAL = false;
const bool GATED = false, ALIGNED = true, NARROWS = false, NORM = false;

layout(push_constant) uniform Args {
    Address weights;       // rows `first_row` to `first_row + weight_rows` of the stacked experts
    Address bias;          // or absent
    Address scales;        // unless `has_scales`, this points at any word
    Address teams;         // u32 [teams][MEMBERS]
    Address team_experts;  // u32 [teams]
    Address source;        // the inputs as halves
    Address factors;       // their scales
    Address result, codebook;
    uint tile_bytes, first_row, weight_rows;
    uint outputs, experts, has_scales;
    uint slots_per_input, padded_inputs;
    float weight_bound;
    uint zero;  // 0, which no compiler can know
    GRID_SLICE;
} args;

#include "experts/absent.glsl"
#include "experts/stack.glsl"
#include "lib/tiles.glsl"
#include "format.glsl"

const uint MEMBERS = B_TILES * N;

uint expert;
float expert_scale;
uint input_offsets[B_TILES * B_UNITS];  // of this lane's units, in bytes from the start of a step's halves
shared uvec2 roster[MEMBERS];           // each member's slot, and the bits of its input's scale

// A spot past the edge of the matrix is moved back inside. Past the last column it then meets activations of zero,
// and past the expert's last row its product is dropped.
Block load_weights(bool up, uint output_index, uint block) {
    const uint row = min(stacked_row_of(expert, output_index) - args.first_row, args.weight_rows - 1);
    const uint inside = min(block / STRIPE, BLOCKS / STRIPE - 1) * STRIPE + block % STRIPE;
    return load_block(Spot(args.weights, row / TILE_ROWS * args.tile_bytes, inside, output_index % TILE_ROWS));
}

#include "matmul/accumulate.glsl"

float weight_bound(bool up) { return args.weight_bound; }

uint slot_of(uint member) { return Words(args.teams).at[WORKGROUP.x * MEMBERS + member]; }

// The members that fill a team up take the first input, and reach only sums that are never stored.
uint input_of(uint slot) { return slot == NO_SLOT ? 0 : slot / args.slots_per_input; }

void find_inputs() {
    const uvec2 own = lane_place(B_LINE_LANES, B_LINE_STEP, B_SLOT_LANES, B_SLOT_STEP);
    [[unroll]] for (uint j = 0; j < B_TILES; j++) [[unroll]] for (uint unit = 0; unit < B_UNITS; unit++) {
        const uvec2 at = own + unit_place(unit, N, B_LINE_STEP, B_SLOT_STEP);
        input_offsets[j * B_UNITS + unit] = in_panel(uvec2(input_of(slot_of(j * N + at.x)), at.y)) * 16;
    }
}

void prefetch_halves(uint step, uint group) {
    const uint panel = min(step, STEPS - 1) * (args.padded_inputs / 8) * OCTET * 16;
    [[unroll]] for (uint i = 0; i < B_TILES * B_UNITS; i++) {
        next_halves[i] = Words4(advanced(args.source, panel + input_offsets[i])).at[group * GROUP];
    }
}

// A scale is two dependent loads away. Here those overlap the first loads of weights; in the epilogue nothing would.
void fill_roster() {
    for (uint member = gl_LocalInvocationID.x; member < MEMBERS; member += THREADS) {
        const uint slot = slot_of(member);
        roster[member] = uvec2(slot, Words(args.factors).at[input_of(slot)]);
    }
    barrier();
}

mat4x2 load_quad_addends(uint member, uint output_index) {
    vec4 bias = vec4(0);
    if (args.bias != Address(0) && output_index < args.outputs) {
        bias = Floats4(args.bias).at[stacked_row_of(expert, output_index) / 4];
    }
    return transpose(mat2x4(bias, vec4(0)));
}

float scale_of(uint member) { return uintBitsToFloat(roster[min(member, MEMBERS - 1)].y); }

// Every pipeline rounds this alike.
float epilogue(float product, float up, vec2 addends) {
    precise const float result = product * expert_scale + addends.x;
    return result;
}

void store_quad(uint member, uint output_index, vec4 values) {
    const uint slot = roster[member].x;
    if (slot == NO_SLOT || !is_ours(expert, output_index)) return;
    OutWords4(args.result).at[(slot * args.outputs + output_index) / 4] =
        expert < args.experts ? floatBitsToUint(values) : uvec4(QUIET_NAN);
}

#include "matmul/store_sums.glsl"

void main() {
    // The grid has room for the worst spread of slots, so its last teams are usually empty.
    expert = Words(args.team_experts).at[WORKGROUP.x];
    const uint first_of_expert = stacked_row_of(expert, 0);
    const bool in_other_shards =
        first_of_expert + args.outputs <= args.first_row || first_of_expert >= args.first_row + args.weight_rows;
    if (expert == NO_EXPERT || in_other_shards) return;

    const uint part = gl_SubgroupID % SPLIT;
    first_output = (WORKGROUP.y * (SUBGROUPS / SPLIT) + gl_SubgroupID / SPLIT) * A_TILES * M;
    first_token = 0;

    [[unroll]] for (uint i = 0; i < A_TILES * B_TILES; i++) sums[i] = Sums(0);
    prefetch_weights(part);
    find_inputs();
    prefetch_halves(part, 0);
    const float scale = Floats(args.scales).at[args.has_scales != 0 ? min(expert, args.experts - 1) : 0];
    expert_scale = args.has_scales != 0 ? scale : 1;
    fill_roster();
    load_format_tables();
    accumulate(part);
    store_all_sums(part);
}
