// What the chunked kernels of ops::DeltaNet share: how a run is cut, and how operands reach shared memory.
//
// Let M be a head's memory before a chunk, F[i] the product of the chunk's fades up to row i, and D[i][j] that of the
// fades after row j up to row i. Then, with the chunk's rows stacked as Q, K and V:
//
//     surprises R = V - F * K M
//     outputs     = F * Q M + READ R               READ[i][j]  = D[i][j] * (lower(Q K') T)[i][j]
//     next M      = F[last] * M + K' (WRITE R)     WRITE[i][j] = D[last][j] * T[i][j]
//
// T solves (I + rates * strictly_lower(K K')) T = diagonal(rates), as in the WY form of arXiv:2406.06484. Neither READ
// nor WRITE depends on M. F and D are running products of numbers up to 1. They cannot overflow, and unlike differences
// of summed logarithms they lose no digits after a row that wipes the memory.

layout(constant_id = 3) const uint CHUNK = 16;  // the most rows in one

struct Chunk {
    uint first_row, rows;
};

// A run is also cut at its snapshot, so that the snapshot is the memory between two chunks.
uint chunks_to_snapshot(Run run) { return CEIL_DIV(run.snapshot_rows, CHUNK); }
uint chunks_in(Run run) {
    return chunks_to_snapshot(run) + CEIL_DIV(run.rows - min(run.snapshot_rows, run.rows), CHUNK);
}

// A chunk past the run's end is the op's first row, so that loads from it are valid.
Chunk chunk_of(Run run, uint index) {
    const uint early = chunks_to_snapshot(run);
    const uint start = index < early ? index * CHUNK : run.snapshot_rows + (index - early) * CHUNK;
    const uint end = min(index < early ? run.snapshot_rows : run.rows, run.rows);
    return start < end ? Chunk(run.first_row + start, min(end - start, CHUNK)) : Chunk(0, 1);
}

// A short chunk is filled up with its last row, which then has no weight. So nothing of another run is ever read.
uint row_in(Chunk chunk, uint place) { return chunk.first_row + min(place, chunk.rows - 1); }

// In args.weights, in floats: a row of WRITE, and then the same row of READ.
uint weights_at(uint row, uint head) { return (row * args.value_heads + head) * 2 * CHUNK; }

// A slab is 2 * CHUNK lines of CHUNK floats. It is fetched into registers while the one before it is multiplied.
const uint LINE_QUADS = CHUNK / 4, SLAB_QUADS = 2 * CHUNK * LINE_QUADS;
const uint FETCHED = CEIL_DIV(SLAB_QUADS, THREADS);
const uint LINE_STRIDE = LINE_QUADS + 1;  // which puts neighbouring lines in different banks

shared vec4 slab[2 * CHUNK * LINE_STRIDE];
vec4 fetched[FETCHED];

uint fetched_quad(uint i) { return i * THREADS + gl_LocalInvocationID.x; }
uint slab_place(uint quad) { return quad + quad / LINE_QUADS; }

// The lines are the chunk's keys and then its queries, each from `first_dim` on.
void fetch_keys_and_queries(Chunk chunk, uint key_head, uint first_dim) {
    [[unroll]] for (uint i = 0; i < FETCHED; i++) {
        const uint line = fetched_quad(i) / LINE_QUADS, head = line < CHUNK ? args.key_heads + key_head : key_head;
        const uint start = row_in(chunk, line % CHUNK) * channels() + head * HEAD_SIZE + first_dim;
        fetched[i] = Floats4(args.mixed).at[start / 4 + fetched_quad(i) % LINE_QUADS];
    }
}

// Once every thread has finished with the slab, replaces it with what was fetched.
void turn_slab() {
    barrier();
    [[unroll]] for (uint i = 0; i < FETCHED; i++) slab[slab_place(fetched_quad(i))] = fetched[i];
    barrier();
}
