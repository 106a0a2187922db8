#version 450
// Leaves the latest rows of each run of an ops::DeltaNet in its states.
// Grid: channels, runs.
#include "lib/common.glsl"
#include "delta/layer.glsl"

// All loads come first, since the starting state can be the target.
void keep_latest_rows(Run run, Address state, uint after_rows, uint channel) {
    float latest[TAPS - 1];
    [[unroll]] for (uint t = 0; t < TAPS - 1; t++) latest[t] = channel_at(run, after_rows + t, channel);
    [[unroll]] for (uint t = 0; t < TAPS - 1; t++) {
        OutFloats(state).at[memory_values() + t * channels() + channel] = latest[t];
    }
}

void main() {
    const Run run = run_at(WORKGROUP.y);
    const uint channel = GLOBAL_THREAD;
    if (run.rows == 0 || channel >= channels()) return;
    if (run.snapshot_rows > 0) keep_latest_rows(run, run.snapshot, run.snapshot_rows, channel);
    keep_latest_rows(run, run.to, run.rows, channel);
}
