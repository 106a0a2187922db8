#version 450
// Sorts the slots of an ops::ExpertMatmul into *teams*: slots with one expert, which a workgroup multiplies together.
// Which of an expert's teams a slot joins is left to chance, and does not change its result. The empty teams come last.
// Grid: one workgroup.
#include "lib/common.glsl"

layout(push_constant) uniform Args {
    Address ids;
    Address teams;         // out: u32 [team_count][team_size]
    Address team_experts;  // out: u32 [team_count]
    uint experts, used, has_ids, slots, team_size, team_count;
    GRID_SLICE;
} args;

#include "experts/slots.glsl"

const uint MAX_EXPERTS = 1024;
shared uint places[MAX_EXPERTS + 1];  // first each expert's count of slots, then where its next one goes
shared uint filled;                   // teams

void main() {
    const uint thread = gl_LocalInvocationID.x;
    for (uint e = thread; e <= args.experts; e += THREADS) places[e] = 0;
    if (thread == 0) filled = 0;
    barrier();
    for (uint slot = thread; slot < args.slots; slot += THREADS) atomicAdd(places[expert_of(slot)], 1);
    barrier();
    for (uint e = thread; e <= args.experts; e += THREADS) {
        const uint count = places[e], teams = CEIL_DIV(count, args.team_size), first = atomicAdd(filled, teams);
        const uint place = first * args.team_size;
        places[e] = place;
        for (uint i = 0; i < teams; i++) OutWords(args.team_experts).at[first + i] = e;
        for (uint i = count; i < teams * args.team_size; i++) OutWords(args.teams).at[place + i] = NO_SLOT;
    }
    barrier();
    for (uint slot = thread; slot < args.slots; slot += THREADS) {
        const uint place = atomicAdd(places[expert_of(slot)], 1);
        OutWords(args.teams).at[place] = slot;
    }
    for (uint i = filled + thread; i < args.team_count; i += THREADS) OutWords(args.team_experts).at[i] = NO_EXPERT;
    for (uint i = filled * args.team_size + thread; i < args.team_count * args.team_size; i += THREADS) {
        OutWords(args.teams).at[i] = NO_SLOT;
    }
}
