// The arithmetic of ops::RotateAndCache. The includer defines ROTATION_CONSTANTS, the first of six ids, and declares
// HEAD_SIZE, KV_HEADS, QUERY_HEADS, OWN_HEADS, and arguments that have `qkv`, `frequencies`, `coordinates`, `magnitude`
// and the two norms.
//
// A norm's scale commutes with the rotation, so it comes last: sum_squares(), make_pair(), a barrier, normalised().

// The includer defines this: one of the OWN_HEADS that the workgroup makes. Heads count the queries, then the keys,
// then the values.
uint head_at(uint own);

layout(constant_id = ROTATION_CONSTANTS) const uint PAIRS = 32;
layout(constant_id = ROTATION_CONSTANTS + 1) const uint AXES = 0;  // of the coordinates; 0: the position stands in
layout(constant_id = ROTATION_CONSTANTS + 2) const bool ADJACENT = true;
layout(constant_id = ROTATION_CONSTANTS + 3) const bool NORM = false;
layout(constant_id = ROTATION_CONSTANTS + 4) const float QUERY_EPSILON = 0;
layout(constant_id = ROTATION_CONSTANTS + 5) const float KEY_EPSILON = 0;

const uint HEADS = QUERY_HEADS + 2 * KV_HEADS;
const float RADIANS_PER_STEP = 6.28318530718 / 4294967296.0;

const uint NORM_PARTS = 8;  // threads that share out the squares of a head
shared float head_squares[NORM ? OWN_HEADS * NORM_PARTS : 1];

void sum_squares(uint row) {
    [[unroll]] for (uint r = 0; r < CEIL_DIV(OWN_HEADS * NORM_PARTS, THREADS); r++) {
        const uint i = r * THREADS + gl_LocalInvocationID.x;
        if (i >= OWN_HEADS * NORM_PARTS) return;
        const uint head_start = (row * HEADS + head_at(i / NORM_PARTS)) * HEAD_SIZE;
        float squares = 0;
        [[unroll]] for (uint first = 0; first < HEAD_SIZE; first += NORM_PARTS) {
            const uint dim = first + i % NORM_PARTS;
            const float x = Floats(args.qkv).at[head_start + min(dim, HEAD_SIZE - 1)];
            if (dim < HEAD_SIZE) squares += x * x;
        }
        head_squares[i] = squares;
    }
}

vec2 normalised(uint own, vec2 pair) {
    float squares = 0;
    [[unroll]] for (uint part = 0; part < NORM_PARTS; part++) squares += head_squares[own * NORM_PARTS + part];
    const uint head = head_at(own);
    if (head >= QUERY_HEADS + KV_HEADS) return pair;
    return pair * inverse_rms(squares, HEAD_SIZE, head < QUERY_HEADS ? QUERY_EPSILON : KEY_EPSILON);
}

float norm_weight(bool query, uint dim) {
    return mix(Floats(args.key_norm).at[dim], Floats(args.query_norm).at[dim], query);
}

uint steps_of(uint row, uint position, uint pair) {
    if (PAIRS == 0) return 0;
    if (AXES == 0) return position * Words(args.frequencies).at[pair];
    uint steps = 0;
    [[unroll]] for (uint axis = 0; axis < AXES; axis++) {
        steps += Words(args.coordinates).at[row * AXES + axis] * Words(args.frequencies).at[axis * PAIRS + pair];
    }
    return steps;
}

// Two neighbouring values of a head. Nothing branches, so that all the loads of several calls can be issued together.
vec2 make_pair(uint row, uint own, uint pair, uint position) {
    const uint head = head_at(own), head_start = (row * HEADS + head) * HEAD_SIZE;
    const bool query = head < QUERY_HEADS, value = head >= QUERY_HEADS + KV_HEADS;
    vec2 made;
    [[unroll]] for (uint i = 0; i < 2; i++) {
        const uint dim = 2 * pair + i;
        const bool second = ADJACENT ? i == 1 : dim >= PAIRS;
        const uint partner = ADJACENT ? 2 * pair + 1 - i : (second ? dim - PAIRS : dim + PAIRS);
        const vec2 raw = vec2(Floats(args.qkv).at[head_start + dim], Floats(args.qkv).at[head_start + partner]);
        const vec2 x = NORM ? raw * vec2(norm_weight(query, dim), norm_weight(query, partner)) : raw;
        const uint frequency = min(ADJACENT ? pair : min(dim, partner), PAIRS - 1);
        const float angle = float(int(steps_of(row, position, frequency))) * RADIANS_PER_STEP;
        const float turned = args.magnitude * dot(x, vec2(cos(angle), second ? sin(angle) : -sin(angle)));
        made[i] = value ? raw.x : (dim < 2 * PAIRS ? turned : x.x);
    }
    return made;
}
