// The arithmetic of ops::RotateAndCache. The includer declares HEAD_SIZE, KV_HEADS, QUERY_HEADS, PAIRS, ADJACENT and
// NORM, and arguments that have `qkv`, `frequencies`, `magnitude`, and the two norms with their epsilons.

const uint HEADS = QUERY_HEADS + 2 * KV_HEADS;
const float RADIANS_PER_STEP = 6.28318530718 / 4294967296.0;

uint head_start;
Address norm_weight;
float norm_scale;

float normalised(uint dim) {
    const float x = Floats(args.qkv).at[head_start + dim];
    return NORM ? x * norm_scale * Floats(norm_weight).at[dim] : x;
}

float rotated(uint dim, uint position) {
    if (dim >= 2 * PAIRS) return normalised(dim);
    const uint pair = ADJACENT ? dim / 2 : dim % max(PAIRS, 1);
    const uint first = ADJACENT ? 2 * pair : pair, second = first + (ADJACENT ? 1 : PAIRS);
    const float angle = float(int(position * Words(args.frequencies).at[pair])) * RADIANS_PER_STEP;
    const vec2 turn = dim == first ? vec2(cos(angle), -sin(angle)) : vec2(sin(angle), cos(angle));
    return args.magnitude * dot(turn, vec2(normalised(first), normalised(second)));
}

// Two neighbouring values of a head, which counts the queries, then the keys, then the values.
vec2 make_pair(uint row, uint head, uint pair, uint position) {
    head_start = (row * HEADS + head) * HEAD_SIZE;
    if (head >= QUERY_HEADS + KV_HEADS) {
        return vec2(Floats(args.qkv).at[head_start + 2 * pair], Floats(args.qkv).at[head_start + 2 * pair + 1]);
    }
    if (NORM) {
        // Every thread of the head repeats this sum, from the cache, which spares a barrier.
        float squares = 0;
        for (uint dim = 0; dim < HEAD_SIZE; dim++) {
            const float x = Floats(args.qkv).at[head_start + dim];
            squares += x * x;
        }
        const bool query = head < QUERY_HEADS;
        norm_scale = inverse_rms(squares, HEAD_SIZE, query ? args.query_epsilon : args.key_epsilon);
        norm_weight = query ? args.query_norm : args.key_norm;
    }
    return vec2(rotated(2 * pair, position), rotated(2 * pair + 1, position));
}
