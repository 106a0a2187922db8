// The settings of ops::Attention that say which positions count, and how much. With their defaults, no code is left.
// The includer defines SCORING_CONSTANTS, the first of four ids (six with segments.glsl), and declares KV_HEADS, GROUP
// and `args.sinks`.

layout(constant_id = SCORING_CONSTANTS) const bool CAUSAL = true;
layout(constant_id = SCORING_CONSTANTS + 1) const uint WINDOW = 0;
layout(constant_id = SCORING_CONSTANTS + 2) const float SOFT_CAP = 0;
layout(constant_id = SCORING_CONSTANTS + 3) const bool SINKS = false;

// The first position that a row's window allows, and the end of those that it sees, counted from any origin.
// `run_end` follows the last position of its run.
ivec2 reach(int position, int run_end) {
    const int end = WINDOW == 0 ? run_end : min(run_end, position + int(WINDOW));
    return ivec2(position + 1 - int(WINDOW), CAUSAL ? position + 1 : end);
}

// The first position that a row sees, and the end.
uvec2 seen_from(uint position, uint run_end) {
    const ivec2 range = reach(int(position), int(run_end));
    return uvec2(WINDOW == 0 ? 0 : max(range.x, 0), range.y);
}

// `unit` is what a score of 1 counts as. The drivers' tanh() can overflow into NaN; this exponential only vanishes.
float capped(float score, float unit) {
    if (SOFT_CAP == 0) return score;
    const float cap = SOFT_CAP * unit, tail = exp(-2 / cap * abs(score));
    return (score < 0 ? -cap : cap) * (1 - tail) / (1 + tail);
}

// Only with SINKS. `query` counts the heads of all rows.
float sink_of(uint query) { return Floats(args.sinks).at[query % (KV_HEADS * GROUP)]; }
