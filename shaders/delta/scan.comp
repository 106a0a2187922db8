#version 450
// The memory of ops::DeltaNet through the rows of a run, and q * M for each. Grid: columns, value heads, runs.
//
// The columns of a memory do not affect each other. A workgroup takes a few, and PARTS threads keep each in their
// registers. As q * M is fade * (q * old M) + (q . k) * delta, all of a row's sums are over the old memory and need one
// barrier between them. Shared arrays have two halves, which rows take in turn.
#include "lib/common.glsl"
#include "delta/layer.glsl"

layout(constant_id = 3) const uint PARTS = 4;

const uint COLUMNS = THREADS / PARTS;
const uint QUADS = HEAD_SIZE / 4, OWN_QUADS = CEIL_DIV(QUADS, PARTS);
const uint KEY_START = THREADS / 2;  // no head has more quads

shared vec4 staged[2 * THREADS];   // [half][query, key][quad], with zeros past the head's end
shared vec4 partial[2 * THREADS];  // [half][part][column]: k * M, q * M and q . k

uint head, column, part;
vec4 memory[OWN_QUADS];  // keys 4 * (i * PARTS + part) and the next three

// What a thread loads for a row.
struct Share {
    vec4 quad;  // for `staged`
    float value;
    float fade, rate;
};

Share load_share(uint row) {
    const uint thread = gl_LocalInvocationID.x, quad = thread % KEY_START;
    const uint source_head = thread / KEY_START * args.key_heads + head % args.key_heads;
    const vec4 nearest = Floats4(args.mixed).at[row * (channels() / 4) + source_head * QUADS + min(quad, QUADS - 1)];
    const uint value = row * channels() + (2 * args.key_heads + head) * HEAD_SIZE + min(column, HEAD_SIZE - 1);
    const uint factors = 2 * (row * args.value_heads + head);
    return Share(quad < QUADS ? nearest : vec4(0), Floats(args.mixed).at[value], Floats(args.factors).at[factors],
                 Floats(args.factors).at[factors + 1]);
}

bool owns(uint i) { return column < HEAD_SIZE && i * PARTS + part < QUADS; }
uint cell_of(uint i, uint e) { return (head * HEAD_SIZE + 4 * (i * PARTS + part) + e) * HEAD_SIZE + column; }

void load_memory(Run run) {
    [[unroll]] for (uint i = 0; i < OWN_QUADS; i++) {
        memory[i] = vec4(0);
        if (owns(i) && !run.from_zeros) {
            [[unroll]] for (uint e = 0; e < 4; e++) memory[i][e] = OutFloats(run.from).at[cell_of(i, e)];
        }
    }
}

void store_memory(Address state) {
    [[unroll]] for (uint i = 0; i < OWN_QUADS; i++) {
        if (owns(i)) {
            [[unroll]] for (uint e = 0; e < 4; e++) OutFloats(state).at[cell_of(i, e)] = memory[i][e];
        }
    }
}

float total_of(vec4 x) {
    precise const float total = (x.x + x.y) + (x.z + x.w);
    return total;
}

// All of this is `precise`, so that a run's first row rounds as its others do.
void take_row(uint row, uint turn, Share own, Share next) {
    const uint thread = gl_LocalInvocationID.x, here = turn * THREADS;
    vec4 keys[OWN_QUADS];
    precise vec4 known = vec4(0), recalled = vec4(0), overlap = vec4(0);
    [[unroll]] for (uint i = 0; i < OWN_QUADS; i++) {
        const vec4 query = staged[here + i * PARTS + part];
        keys[i] = staged[here + KEY_START + i * PARTS + part];
        known = fma(keys[i], memory[i], known);
        recalled = fma(query, memory[i], recalled);
        overlap = fma(query, keys[i], overlap);
    }
    partial[here + thread] = vec4(total_of(known), total_of(recalled), total_of(overlap), 0);
    staged[THREADS - here + thread] = next.quad;
    barrier();

    precise vec4 sums = vec4(0);
    [[unroll]] for (uint p = 0; p < PARTS; p++) sums += partial[here + p * COLUMNS + thread % COLUMNS];
    precise const float delta = own.rate * (own.value - own.fade * sums.x);
    precise const float result = own.fade * sums.y + sums.z * delta;
    [[unroll]] for (uint i = 0; i < OWN_QUADS; i++) {
        precise const vec4 updated = fma(keys[i], vec4(delta), own.fade * memory[i]);
        memory[i] = updated;
    }
    if (part == 0 && column < HEAD_SIZE) {
        OutFloats(args.result).at[row * value_width() + head * HEAD_SIZE + column] = result;
    }
}

void main() {
    const uint thread = gl_LocalInvocationID.x;
    head = WORKGROUP.y;
    column = WORKGROUP.x * COLUMNS + thread % COLUMNS;
    part = thread / COLUMNS;
    const Run run = run_at(WORKGROUP.z);
    const uint last_row = run.rows > 0 ? run.first_row + run.rows - 1 : 0;
    Share own = load_share(min(run.first_row, last_row));
    load_memory(run);
    staged[thread] = own.quad;
    barrier();
    [[dont_unroll]] for (uint r = 0; r < run.rows; r++) {
        const Share next = load_share(min(run.first_row + r + 1, last_row));
        take_row(run.first_row + r, r % 2, own, next);
        own = next;
        if (r + 1 == run.snapshot_rows) store_memory(run.snapshot);
    }
    if (run.rows > 0) store_memory(run.to);
}
