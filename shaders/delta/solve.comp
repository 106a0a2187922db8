#version 450
// WRITE, READ and F of delta/chunks.glsl, for all chunks at once. F replaces the fades in args.factors.
// Grid: key heads; slots for chunks, of which a run has those from first_row / CHUNK + 2 * its index on.
//
// The value heads of a key head share K K' and Q K'. A team of CHUNK threads then takes each of those heads, and a
// thread finds one column of T by forward substitution, in registers and without a barrier.
#include "lib/common.glsl"
#include "delta/layer.glsl"
#include "delta/chunks.glsl"

const uint TEAMS = CEIL_DIV(THREADS, CHUNK);
const uint OWN_LINES = FETCHED;  // of `overlaps`, four columns in each
const uint NO_RUN = 0xffffffffu;

shared float overlaps[2 * CHUNK * CHUNK];  // K K', and below it Q K'
shared vec2 factors[THREADS];              // [team][row]: the fade and the rate
shared uint own_run;

uint first_slot(Run run, uint index) { return run.first_row / CHUNK + 2 * index; }

bool has_slot(uint index, uint slot) {
    const Run run = run_at(index);
    return slot - first_slot(run, index) < chunks_in(run);
}

uint run_with(uint slot) {
    const uint thread = gl_LocalInvocationID.x;
    // Comes first: under GPU-assisted validation, lavapipe crashes if a kernel's first load is inside a loop.
    uint found = has_slot(min(thread, args.run_count - 1), slot) && thread < args.run_count ? thread : NO_RUN;
    for (uint index = thread + THREADS; index < args.run_count; index += THREADS) {
        if (has_slot(index, slot)) found = index;
    }
    if (thread == 0) own_run = NO_RUN;
    barrier();
    if (found != NO_RUN) own_run = found;
    barrier();
    return own_run;
}

void find_overlaps(Chunk chunk, uint key_head) {
    const uint first_line = gl_LocalInvocationID.x / LINE_QUADS, first_column = gl_LocalInvocationID.x % LINE_QUADS;
    const uint line_step = THREADS / LINE_QUADS;
    vec4 sums[OWN_LINES];
    [[unroll]] for (uint i = 0; i < OWN_LINES; i++) sums[i] = vec4(0);
    fetch_keys_and_queries(chunk, key_head, 0);
    [[dont_unroll]] for (uint dim = 0; dim < HEAD_SIZE; dim += CHUNK) {
        turn_slab();
        fetch_keys_and_queries(chunk, key_head, min(dim + CHUNK, HEAD_SIZE - CHUNK));
        [[unroll]] for (uint quad = 0; quad < LINE_QUADS; quad++) {
            mat4 keys;
            [[unroll]] for (uint e = 0; e < 4; e++) {
                keys[e] = slab[(first_column + e * LINE_QUADS) * LINE_STRIDE + quad];
            }
            [[unroll]] for (uint i = 0; i < OWN_LINES; i++) {
                sums[i] += slab[(first_line + i * line_step) * LINE_STRIDE + quad] * keys;
            }
        }
    }
    [[unroll]] for (uint i = 0; i < OWN_LINES; i++) {
        [[unroll]] for (uint e = 0; e < 4; e++) {
            overlaps[(first_line + i * line_step) * CHUNK + first_column + e * LINE_QUADS] = sums[i][e];
        }
    }
}

void solve_column(Chunk chunk, uint head, uint team, uint column) {
    const uint start = weights_at(chunk.first_row, head) + column, stride = weights_at(1, 0);
    float solution[CHUNK];
    float since_start = 1, since_column = 1;  // F[column] and D[row][column]
    [[unroll]] for (uint row = 0; row < CHUNK; row++) {
        const vec2 own = factors[team * CHUNK + row];
        since_start *= row <= column ? own.x : 1;
        since_column *= row > column ? own.x : 1;
        float known = 0, recalled = 0;
        [[unroll]] for (uint earlier = 0; earlier < CHUNK; earlier++) {
            if (earlier < row) {  // not the loop's bound, so that each loop can be unrolled on its own
                known = fma(overlaps[row * CHUNK + earlier], solution[earlier], known);
                recalled = fma(overlaps[(CHUNK + row) * CHUNK + earlier], solution[earlier], recalled);
            }
        }
        solution[row] = own.y * (float(row == column) - known);
        recalled = fma(overlaps[(CHUNK + row) * CHUNK + row], solution[row], recalled);
        if (row < chunk.rows) OutFloats(args.weights).at[start + row * stride + CHUNK] = since_column * recalled;
    }
    [[unroll]] for (uint row = 0; row < CHUNK; row++) {
        if (row < chunk.rows) OutFloats(args.weights).at[start + row * stride] = since_column * solution[row];
    }
    if (column < chunk.rows) {
        OutFloats(args.factors).at[2 * ((chunk.first_row + column) * args.value_heads + head)] = since_start;
    }
}

void main() {
    const uint thread = gl_LocalInvocationID.x, key_head = WORKGROUP.x, slot = WORKGROUP.y;
    const uint found = run_with(slot), index = min(found, args.run_count - 1);
    const Run run = run_at(index);
    const Chunk chunk = chunk_of(run, found == NO_RUN ? chunks_in(run) : slot - first_slot(run, index));
    if (found == NO_RUN) return;
    find_overlaps(chunk, key_head);

    const uint team = thread / CHUNK, column = thread % CHUNK;
    [[dont_unroll]] for (uint first = key_head; first < args.value_heads; first += TEAMS * args.key_heads) {
        const uint head = first + team * args.key_heads;
        vec2 own = vec2(1, 0);  // such a row leaves the memory as it is
        if (head < args.value_heads && column < chunk.rows) {
            const uint at = 2 * ((chunk.first_row + column) * args.value_heads + head);
            own = vec2(OutFloats(args.factors).at[at], OutFloats(args.factors).at[at + 1]);
        }
        factors[thread] = own;
        barrier();
        if (head < args.value_heads) solve_column(chunk, head, team, column);
        barrier();
    }
}
