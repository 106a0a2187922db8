// What the kernels of ops::DeltaNet share: their constants and arguments, and the way to a run's rows and states.

layout(constant_id = 1) const uint HEAD_SIZE = 128;
layout(constant_id = 2) const uint TAPS = 4;

layout(push_constant) uniform Args {
    Address source, taps, decays, step_bias, norm_weight, runs, run_states, states, result;
    Address mixed;    // scratch: [rows][channels], after the convolution and the norms of queries and keys
    Address factors;  // scratch: vec2 [rows][value_heads], the memory's fade and the rate
    Address weights;  // scratch, only for chunks: see delta/chunks.glsl
    uint key_heads, value_heads, run_count;
    float epsilon;
    GRID_SLICE;
} args;

const uint NO_STATE = 0xffffffffu;

uint value_width() { return args.value_heads * HEAD_SIZE; }
uint channels() { return 2 * args.key_heads * HEAD_SIZE + value_width(); }
uint input_width() { return channels() + value_width() + 2 * args.value_heads; }
uint memory_values() { return value_width() * HEAD_SIZE; }

// A state that is absent has the address of `to`, or in a run without rows that of the first, so that loads are valid.
struct Run {
    uint first_row, rows;
    bool from_zeros;
    uint snapshot_rows;  // 0: there is no snapshot
    Address from, to, snapshot;
};

// The states together may pass 4 GiB.
Address state_at(uint index) {
    uint high, low;
    umulExtended(index, 4 * (memory_values() + (TAPS - 1) * channels()), high, low);
    return advanced(args.states, low) + Address(0, high);
}

Run run_at(uint index) {
    const uint rows = Words(args.runs).at[2 * index + 1];
    uvec4 states;
    [[unroll]] for (uint i = 0; i < 4; i++) states[i] = Words(args.run_states).at[4 * index + i];
    const bvec3 present = bvec3(uvec3(notEqual(states.xyz, uvec3(NO_STATE))) * min(rows, 1));
    const uvec3 valid = mix(uvec3(present.y ? states.y : 0), states.xyz, present);
    return Run(Words(args.runs).at[2 * index], rows, !present.x, present.z ? states.w : 0, state_at(valid.x),
               state_at(valid.y), state_at(valid.z));
}

// A channel's input in a row, which is counted from the oldest in the run's starting state. Nothing branches, so that
// the loads of several calls can be issued together.
float channel_at(Run run, uint place, uint channel) {
    const uint KEPT = TAPS - 1;
    const float given = Floats(args.source).at[(run.first_row + max(place, KEPT) - KEPT) * input_width() + channel];
    const float kept = OutFloats(run.from).at[memory_values() + min(place, KEPT - 1) * channels() + channel];
    return mix(mix(kept, 0, run.from_zeros), given, place >= KEPT);
}
