#version 450
// Sorts the slots of an ops::ExpertMatmul into teams. Which of an expert's teams a slot joins is left to chance, and
// does not change its result. Grid: one workgroup.
#include "lib/common.glsl"

layout(push_constant) uniform Args {
    Address ids;
    Address teams;  // out: u32 [team_count][TEAM]
    uint experts, used, has_ids, slots, team_count;
    GRID_SLICE;
} args;

#include "experts/slots.glsl"

const uint MAX_EXPERTS = 1024;
shared uint places[MAX_EXPERTS + 1];  // first each expert's count of slots, then where its next one goes
shared uint filled;

void main() {
    const uint thread = gl_LocalInvocationID.x;
    for (uint e = thread; e <= args.experts; e += THREADS) places[e] = 0;
    if (thread == 0) filled = 0;
    barrier();
    for (uint slot = thread; slot < args.slots; slot += THREADS) atomicAdd(places[expert_of(slot)], 1);
    barrier();
    for (uint e = thread; e <= args.experts; e += THREADS) {
        const uint count = places[e], padded = CEIL_DIV(count, TEAM) * TEAM, first = atomicAdd(filled, padded);
        places[e] = first;
        for (uint i = count; i < padded; i++) OutWords(args.teams).at[first + i] = NO_SLOT;
    }
    barrier();
    for (uint slot = thread; slot < args.slots; slot += THREADS) {
        const uint place = atomicAdd(places[expert_of(slot)], 1);
        OutWords(args.teams).at[place] = slot;
    }
    for (uint i = filled + thread; i < args.team_count * TEAM; i += THREADS) OutWords(args.teams).at[i] = NO_SLOT;
}
