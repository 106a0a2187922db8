// The order of deterministic attention; follows the arguments and scoring.glsl.
//
// A sequence's positions are cut into *segments* at fixed places. Each has a soft-max of its own, and a query's are
// *folded* into its result from the first to the last. With one split, a workgroup takes them in turn. Otherwise each
// split is a segment, and attention/fold does the same arithmetic on what they leave. A segment of which a query sees
// nothing changes no bit of its result.
//
// Every second segment is a tile longer than the one before, so both their number and their length grow with the square
// root of the depth.

layout(constant_id = SCORING_CONSTANTS + 4) const uint SEGMENT_TILE = 0;  // positions; 0: there are no segments
layout(constant_id = SCORING_CONSTANTS + 5) const uint FIRST_TILES = 0;   // in the first segment
const bool SEGMENTED = SEGMENT_TILE > 0;

uint segment_start(uint segment) { return (segment * FIRST_TILES + (segment - 1) * (segment - 1) / 4) * SEGMENT_TILE; }

// The first segment that holds any of a range of positions, and the end.
uvec2 segments_of(uvec2 range) {
    uvec2 segments = uvec2(0);
    while (segment_start(segments.x + 1) <= range.x) segments.x++;
    while (segment_start(segments.y) < range.y) segments.y++;
    return segments;
}

// Empty if the segment has none of the range.
uvec2 part_in_segment(uvec2 range, uint segment) {
    return uvec2(max(range.x, segment_start(segment)), min(range.y, segment_start(segment + 1)));
}

// The soft-max of the segments so far.
struct Fold {
    float from;  // near the largest score
    float sum;   // of exp(score - from)
    vec2 fades;  // for the mix of the earlier segments, and for that of the latest
    bool first, last;  // whether the latest is
};

Fold start_fold(uint query) {
    return Fold(SINKS ? sink_of(query) : LOWEST, SINKS ? 1 : 0, vec2(0), false, false);
}

// `weight` is the `from` and the `sum` of the segment alone; `segments` are all that are folded.
void fold_weight(inout Fold fold, vec2 weight, uint segment, uvec2 segments) {
    const float most = max(fold.from, weight.x);
    precise const vec2 below = vec2(fold.from, weight.x) - most;
    const vec2 fades = mix(exp(below), vec2(1), equal(below, vec2(0)));
    precise const float sum = fold.sum * fades.x + weight.y * fades.y;
    fold = Fold(most, sum, fades, segment == segments.x, segment + 1 == segments.y);
}

// Follows fold_weight(). After the last segment, this is the result.
vec4 fold_mix(Fold fold, vec4 earlier, vec4 mixed) {
    precise const vec4 total = (fold.first ? vec4(0) : earlier) * fold.fades.x + mixed * fold.fades.y;
    precise const vec4 result = total * (fold.last ? 1 / fold.sum : 1);
    return result;
}

// Leaves a segment's mix for attention/fold, or folds it into the result, where the same thread left the earlier ones.
void store_segment(Fold fold, uint query, uint segment, uint dim, float mixed) {
    if (args.splits > 1) {
        OutFloats(args.parts).at[(query * args.splits + segment) * HEAD_SIZE + dim] = mixed;
    } else {
        const uint at = query * HEAD_SIZE + dim;
        OutFloats(args.result).at[at] = fold_mix(fold, vec4(OutFloats(args.result).at[at]), vec4(mixed)).x;
    }
}

// The same for four values at once, where HEAD_SIZE is a multiple of 4. The load is apart, so that several can overlap.
vec4 load_earlier(Fold fold, uint query, uint quad) {
    return fold.first ? vec4(0) : uintBitsToFloat(OutWords4(args.result).at[query * (HEAD_SIZE / 4) + quad]);
}

void store_segment(Fold fold, uint query, uint segment, uint quad, vec4 earlier, vec4 mixed) {
    if (args.splits > 1) {
        OutWords4(args.parts).at[(query * args.splits + segment) * (HEAD_SIZE / 4) + quad] = floatBitsToUint(mixed);
    } else {
        OutWords4(args.result).at[query * (HEAD_SIZE / 4) + quad] = floatBitsToUint(fold_mix(fold, earlier, mixed));
    }
}
