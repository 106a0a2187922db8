#version 450
// ops::DeltaNet for runs of one row, in one dispatch where the scan takes three. Only delta/remember follows it.
// Grid: value heads, runs.
//
// A workgroup takes a whole memory, and a thread four columns of it for every PARTS-th key. The first HEAD_SIZE threads
// also take one dimension each of the query, the key, the value and the output. As in delta/scan, all sums are over the
// old memory. They take the query and the key before their norms, whose scales are applied to the sums.
#include "lib/common.glsl"
#include "delta/layer.glsl"
#include "delta/inputs.glsl"

const uint QUADS = HEAD_SIZE / 4;
const uint PARTS = THREADS / QUADS;  // at least 4
const uint OWN_KEYS = CEIL_DIV(HEAD_SIZE, PARTS);

shared vec2 queries_and_keys[HEAD_SIZE];
shared vec4 known[THREADS], recalled[THREADS];  // [part][quad]: k * M and q * M
shared vec4 overlaps[PARTS];                    // q . q, k . k and q . k
shared float deltas[HEAD_SIZE];                 // what a column gains, times the key
shared float outputs[HEAD_SIZE];                // q * M

uint head, part, quad;
vec4 memory[OWN_KEYS];

bool owns(uint i) { return (i + 1) * PARTS <= HEAD_SIZE || i * PARTS + part < HEAD_SIZE; }
uint own_key(uint i) { return owns(i) ? i * PARTS + part : 0; }
uint cell_of(uint i) { return (head * HEAD_SIZE + own_key(i)) * QUADS + quad; }

vec2 query_and_key(uint i) { return owns(i) ? queries_and_keys[own_key(i)] : vec2(0); }

void load_memory(Run run) {
    [[unroll]] for (uint i = 0; i < OWN_KEYS; i++) memory[i] = uintBitsToFloat(OutWords4(run.from).at[cell_of(i)]);
}

void leave_sums(Run run) {
    vec4 by_key = vec4(0), by_query = vec4(0);
    vec3 overlap = vec3(0);
    [[unroll]] for (uint i = 0; i < OWN_KEYS; i++) {
        if (run.from_zeros || !owns(i)) memory[i] = vec4(0);
        const vec2 own = query_and_key(i);
        by_query += own.x * memory[i];
        by_key += own.y * memory[i];
        overlap += own.xyx * own.xyy;
    }
    known[gl_LocalInvocationID.x] = by_key;
    recalled[gl_LocalInvocationID.x] = by_query;
    if (quad == 0) overlaps[part] = vec4(overlap, 0);
}

void take_column(uint column, float value, float fade, float rate) {
    float by_key = 0, by_query = 0;
    vec4 overlap = vec4(0);
    [[unroll]] for (uint p = 0; p < PARTS; p++) {
        by_key += known[p * QUADS + column / 4][column % 4];
        by_query += recalled[p * QUADS + column / 4][column % 4];
        overlap += overlaps[p];
    }
    const float query_scale = inverse_rms(overlap.x, 1, HEAD_EPSILON) * inversesqrt(float(HEAD_SIZE));
    const float key_scale = inverse_rms(overlap.y, 1, HEAD_EPSILON);
    const float delta = rate * (value - fade * (by_key * key_scale)) * key_scale;
    deltas[column] = delta;
    outputs[column] = (fade * by_query + overlap.z * delta) * query_scale;
}

void update_memory(float fade) {
    const vec4 delta = vec4(deltas[4 * quad], deltas[4 * quad + 1], deltas[4 * quad + 2], deltas[4 * quad + 3]);
    [[unroll]] for (uint i = 0; i < OWN_KEYS; i++) memory[i] = fade * memory[i] + query_and_key(i).y * delta;
}

void store_memory(Address state) {
    [[unroll]] for (uint i = 0; i < OWN_KEYS; i++) {
        if (owns(i)) OutWords4(state).at[cell_of(i)] = floatBitsToUint(memory[i]);
    }
}

float output_scale() {
    vec4 squares = vec4(0);
    [[unroll]] for (uint i = 0; i < HEAD_SIZE; i++) squares[i % 4] += outputs[i] * outputs[i];
    return inverse_rms(dot(squares, vec4(1)), HEAD_SIZE, args.epsilon);
}

void main() {
    const uint thread = gl_LocalInvocationID.x, dim = min(thread, HEAD_SIZE - 1), row = WORKGROUP.y;
    head = WORKGROUP.x;
    part = thread / QUADS;
    quad = thread % QUADS;
    Run run = run_at(row);
    run.first_row = row;  // which it is, and so the row's own loads need not wait
    load_memory(run);
    const uint query = head % args.key_heads * HEAD_SIZE + dim, key_width = args.key_heads * HEAD_SIZE;
    const vec2 own = vec2(convolved(run, 0, query), convolved(run, 0, key_width + query));
    const float value = convolved(run, 0, 2 * key_width + head * HEAD_SIZE + dim);
    const float gate = Floats(args.source).at[row * input_width() + channels() + head * HEAD_SIZE + dim];
    const float weight = Floats(args.norm_weight).at[dim] * silu(gate);
    const vec2 factors = factors_of(row, head);

    if (thread < HEAD_SIZE) queries_and_keys[dim] = own;
    barrier();
    leave_sums(run);
    barrier();
    if (thread < HEAD_SIZE) take_column(dim, value, factors.x, factors.y);
    barrier();
    update_memory(factors.x);
    store_memory(run.to);
    if (run.snapshot_rows > 0) store_memory(run.snapshot);
    if (thread >= HEAD_SIZE) return;
    OutFloats(args.result).at[row * value_width() + head * HEAD_SIZE + dim] = outputs[dim] * output_scale() * weight;
}
