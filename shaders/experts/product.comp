#version 450
// ops::ExpertMatmul. A workgroup takes OUTPUTS rows of one expert and a team of slots, and its threads share out the
// blocks. The order of sums does not depend on the team. Grid: teams, outputs.
#include "lib/common.glsl"
#include "lib/bits.glsl"

layout(constant_id = 1) const uint COLUMNS = 32;
layout(constant_id = 2) const bool ALIGNED = true;

#include "experts/product.glsl"
#include "lib/quads.glsl"
#include "lib/tiles.glsl"
#include "format.glsl"

const uint TEAM = 8;      // slots
const uint OUTPUTS = 16;  // THREADS / TEAM
const uint PARTS = THREADS / OUTPUTS;
shared float partial[TEAM * THREADS];  // [member][part][output]

uint slot_of(uint member) {
    const uint listed = Words(args.teams).at[args.has_teams != 0 ? WORKGROUP.x * TEAM + member : 0];
    return args.has_teams != 0 ? listed : member == 0 ? WORKGROUP.x : NO_SLOT;
}

// Every member of a team rounds this alike.
float plus_dot(float sum, vec4 a, vec4 b) {
    precise float chain = sum;
    [[unroll]] for (uint i = 0; i < 4; i++) chain = fma(a[i], b[i], chain);
    return chain;
}

void main() {
    load_format_tables();
    const uint thread = gl_LocalInvocationID.x, part = thread / OUTPUTS;
    uint members = 0, inputs[TEAM];
    [[unroll]] for (uint m = 0; m < TEAM; m++) {
        const uint slot = slot_of(m);
        members += uint(slot != NO_SLOT);
        inputs[m] = slot != NO_SLOT ? slot / args.slots_per_input : 0;
    }
    const uint expert = expert_of(members > 0 ? slot_of(0) : 0), column = WORKGROUP.y * OUTPUTS + thread % OUTPUTS;
    const uint row = stacked_row_of(expert, column) - args.first_row;
    const bool wanted = members > 0 && is_ours(expert, column);

    float sums[TEAM];
    [[unroll]] for (uint m = 0; m < TEAM; m++) sums[m] = 0;
    const uint tile = wanted ? row / TILE_ROWS * args.tile_bytes : 0;
    for (uint block = part; wanted && block < CEIL_DIV(COLUMNS, 32); block += PARTS) {
        const Block weights = load_block(Spot(args.weights, tile, block, row % TILE_ROWS));
        [[dont_unroll]] for (uint quad = 0; quad < 8; quad++) {
            const vec4 values = block_quad(weights, quad);
            [[unroll]] for (uint m = 0; m < TEAM; m++) {
                if (m < members) {
                    sums[m] = plus_dot(sums[m], values, load_quad(args.source, inputs[m], block * 8 + quad));
                }
            }
        }
    }

    [[unroll]] for (uint m = 0; m < TEAM; m++) partial[m * THREADS + thread] = sums[m];
    barrier();
    const uint member = part;
    if (!wanted || member >= members) return;
    float total = 0;
    for (uint p = 0; p < PARTS; p++) total += partial[member * THREADS + p * OUTPUTS + thread % OUTPUTS];
    store_product(slot_of(member), expert, column, total);
}
