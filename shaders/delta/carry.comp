#version 450
// The memory of ops::DeltaNet through the chunks of a run, and q * M for each row: the equations of delta/chunks.glsl,
// with what delta/solve leaves. Grid: columns, value heads, runs.
//
// As in delta/scan, a workgroup takes a few columns of a memory. A thread has four of them, for a few keys of the
// memory, which stay in its registers, and for a few rows of each chunk. The outputs are found here because they share
// the loads of the memory, and no memory between chunks need be stored.
#include "lib/common.glsl"
#include "delta/layer.glsl"
#include "delta/chunks.glsl"

layout(constant_id = 4) const uint COLUMNS = 16;

const uint QUADS = COLUMNS / 4;
const uint LANES = CEIL_DIV(THREADS, QUADS);  // the threads that have the same columns
const uint OWN_ROWS = CEIL_DIV(CHUNK, LANES), OWN_KEYS = 4 * CEIL_DIV(HEAD_SIZE / 4, LANES);
const uint KEY_QUADS = HEAD_SIZE / 4, WHOLE_KEYS = SLAB_QUADS / KEY_QUADS;  // as many fill a slab
const uint ROWS_START = HEAD_SIZE;

// What slabs are multiplied by, in lines of COLUMNS: the memory, and from ROWS_START on first R and then WRITE R.
shared vec4 operand[(HEAD_SIZE + CHUNK) * QUADS];

uint head, key_head, lane, quad;
vec4 memory[OWN_KEYS];
vec4 upper[OWN_ROWS], lower[OWN_ROWS];  // sums for the two halves of a slab's lines

uint own_row(uint i) { return i * LANES + lane; }
uint own_key(uint i) { return 4 * (i / 4 * LANES + lane) + i % 4; }
uint first_column() { return WORKGROUP.x * COLUMNS + 4 * quad; }
uint cell_of(uint i) { return ((head * HEAD_SIZE + own_key(i)) * HEAD_SIZE + first_column()) / 4; }
float fade_up_to(uint row) { return Floats(args.factors).at[2 * (row * args.value_heads + head)]; }

void store_memory(Address state) {
    [[unroll]] for (uint i = 0; i < OWN_KEYS; i++) OutWords4(state).at[cell_of(i)] = floatBitsToUint(memory[i]);
}

// The lines are the rows of WRITE and then those of READ.
void fetch_weights(Chunk chunk) {
    [[unroll]] for (uint i = 0; i < FETCHED; i++) {
        const uint line = fetched_quad(i) / LINE_QUADS;
        const uint start = weights_at(row_in(chunk, line % CHUNK), head) + line / CHUNK * CHUNK;
        fetched[i] = Floats4(args.weights).at[start / 4 + fetched_quad(i) % LINE_QUADS];
    }
}

// One after another, each over several lines.
void fetch_whole_keys(Chunk chunk, uint first_place) {
    [[unroll]] for (uint i = 0; i < FETCHED; i++) {
        const uint row = row_in(chunk, first_place + fetched_quad(i) / KEY_QUADS);
        const uint start = row * channels() + (args.key_heads + key_head) * HEAD_SIZE;
        fetched[i] = Floats4(args.mixed).at[start / 4 + fetched_quad(i) % KEY_QUADS];
    }
}

// Adds the slab times CHUNK lines of the operand to `upper` and `lower`.
void multiply_slab(uint first_line) {
    [[unroll]] for (uint step = 0; step < LINE_QUADS; step++) {
        vec4 lines[4];
        [[unroll]] for (uint e = 0; e < 4; e++) lines[e] = operand[(first_line + 4 * step + e) * QUADS + quad];
        [[unroll]] for (uint i = 0; i < OWN_ROWS; i++) {
            const vec4 above = slab[own_row(i) * LINE_STRIDE + step];
            const vec4 below = slab[(CHUNK + own_row(i)) * LINE_STRIDE + step];
            [[unroll]] for (uint e = 0; e < 4; e++) {
                upper[i] = fma(vec4(above[e]), lines[e], upper[i]);
                lower[i] = fma(vec4(below[e]), lines[e], lower[i]);
            }
        }
    }
}

// Leaves R in the operand and F * Q M in `lower`. Its first slab has been fetched, and it fetches the weights.
void recall(Chunk chunk) {
    vec4 values[OWN_ROWS];
    float fades[OWN_ROWS];
    [[unroll]] for (uint i = 0; i < OWN_ROWS; i++) {
        const uint row = row_in(chunk, own_row(i));
        const uint start = row * channels() + (2 * args.key_heads + head) * HEAD_SIZE;
        values[i] = Floats4(args.mixed).at[(start + first_column()) / 4];
        fades[i] = fade_up_to(row);
        upper[i] = lower[i] = vec4(0);
    }
    [[unroll]] for (uint i = 0; i < OWN_KEYS; i++) operand[own_key(i) * QUADS + quad] = memory[i];
    [[dont_unroll]] for (uint dim = 0; dim < HEAD_SIZE; dim += CHUNK) {
        turn_slab();
        if (dim + CHUNK < HEAD_SIZE) {
            fetch_keys_and_queries(chunk, key_head, dim + CHUNK);
        } else {
            fetch_weights(chunk);
        }
        multiply_slab(dim);
    }
    [[unroll]] for (uint i = 0; i < OWN_ROWS; i++) {
        operand[(ROWS_START + own_row(i)) * QUADS + quad] = values[i] - fades[i] * upper[i];
        upper[i] = vec4(0);
        lower[i] *= fades[i];
    }
}

// Stores the outputs and leaves WRITE R in the operand. It fetches the first whole keys.
void weigh(Chunk chunk) {
    turn_slab();
    fetch_whole_keys(chunk, 0);
    multiply_slab(ROWS_START);
    barrier();
    [[unroll]] for (uint i = 0; i < OWN_ROWS; i++) {
        const bool present = own_row(i) < chunk.rows;
        operand[(ROWS_START + own_row(i)) * QUADS + quad] = present ? upper[i] : vec4(0);
        if (present) {
            const uint start = (chunk.first_row + own_row(i)) * value_width() + head * HEAD_SIZE + first_column();
            [[unroll]] for (uint e = 0; e < 4; e++) OutFloats(args.result).at[start + e] = lower[i][e];
        }
    }
}

// Takes the memory to the chunk's end, and fetches the first slab of the next.
void update(Chunk chunk, float fade, Chunk next) {
    [[unroll]] for (uint i = 0; i < OWN_KEYS; i++) memory[i] *= fade;
    [[dont_unroll]] for (uint first = 0; first < chunk.rows; first += WHOLE_KEYS) {
        turn_slab();
        if (first + WHOLE_KEYS < chunk.rows) {
            fetch_whole_keys(chunk, first + WHOLE_KEYS);
        } else {
            fetch_keys_and_queries(next, key_head, 0);
        }
        [[unroll]] for (uint row = 0; row < WHOLE_KEYS; row++) {
            const vec4 written = operand[(ROWS_START + first + row) * QUADS + quad];
            [[unroll]] for (uint i = 0; i < OWN_KEYS; i += 4) {
                const vec4 keys = slab[row * slab_place(KEY_QUADS) + slab_place(own_key(i) / 4)];
                [[unroll]] for (uint e = 0; e < 4; e++) memory[i + e] = fma(vec4(keys[e]), written, memory[i + e]);
            }
        }
    }
}

void main() {
    head = WORKGROUP.y;
    key_head = head % args.key_heads;
    lane = gl_LocalInvocationID.x / QUADS;
    quad = gl_LocalInvocationID.x % QUADS;
    const Run run = run_at(WORKGROUP.z);
    Chunk chunk = chunk_of(run, 0);
    fetch_keys_and_queries(chunk, key_head, 0);
    [[unroll]] for (uint i = 0; i < OWN_KEYS; i++) {
        memory[i] = vec4(0);
        if (!run.from_zeros) memory[i] = uintBitsToFloat(OutWords4(run.from).at[cell_of(i)]);
    }
    [[dont_unroll]] for (uint done = 1; done <= chunks_in(run); done++) {
        const Chunk next = chunk_of(run, done);
        const float fade = fade_up_to(row_in(chunk, CHUNK - 1));
        recall(chunk);
        weigh(chunk);
        update(chunk, fade, next);
        if (done == chunks_to_snapshot(run)) store_memory(run.snapshot);
        chunk = next;
    }
    if (run.rows > 0) store_memory(run.to);
}
