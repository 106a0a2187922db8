#version 450
// ops::BatchedMatmul. A workgroup takes OUTPUTS rows of `a` and ROWS of `b` through shared memory, DEPTH columns at a
// time. Grid: outputs, rows, batches.
#include "lib/common.glsl"

layout(push_constant) uniform Args {
    Address a, b, result;
    uint a_first, a_outer_stride, a_inner_stride, a_row_stride, a_column_stride, a_outer_repeats, a_inner_repeats;
    uint b_first, b_outer_stride, b_inner_stride, b_row_stride, b_column_stride, b_outer_repeats, b_inner_repeats;
    uint a_type, inner_batches, rows, outputs, columns;
    GRID_SLICE;
} args;

struct View {
    uint first, outer_stride, inner_stride, row_stride, column_stride;
    uint outer_repeats, inner_repeats;  // how many batches of the result one of its own serves
};

#define VIEW(x)                                                                                                        \
    View(args.x##_first, args.x##_outer_stride, args.x##_inner_stride, args.x##_row_stride, args.x##_column_stride,    \
         args.x##_outer_repeats, args.x##_inner_repeats)

const uint F32 = 0, F16 = 1, BF16 = 2;
const uint OUTPUTS = 32, ROWS = 16, DEPTH = 32;
const uint SUMS = 4;  // in a thread: OUTPUTS * ROWS / THREADS

shared float tile[OUTPUTS + ROWS][DEPTH + 1];  // rows of `a`, and then of `b`; the padding spreads them over the banks

float element(Address data, uint type, uint index) {
    const uint word = Words(data).at[type == F32 ? index : index / 2], low = word >> index % 2 * 16;
    return type == F16 ? unpackHalf2x16(low).x : uintBitsToFloat(type == F32 ? word : low << 16);
}

// Copies `count` rows from `first_row` on into the tile, from its row `to` on. Past the operand's edges it puts zeros.
void stage(Address data, uint type, View view, uint rows, uint first_row, uint count, uint first_column, uint to) {
    const uint start = view.first + WORKGROUP.z / args.inner_batches / view.outer_repeats * view.outer_stride +
                       WORKGROUP.z % args.inner_batches / view.inner_repeats * view.inner_stride;
    const bool along_rows = view.column_stride <= view.row_stride;  // neighbouring threads read neighbours in memory
    for (uint i = gl_LocalInvocationID.x; i < count * DEPTH; i += THREADS) {
        const uint r = along_rows ? i / DEPTH : i % count, c = along_rows ? i % DEPTH : i / count;
        const uint row = first_row + r, column = first_column + c;
        float value = 0;
        if (row < rows && column < args.columns) {
            value = element(data, type, start + row * view.row_stride + column * view.column_stride);
        }
        tile[to + r][c] = value;
    }
}

void main() {
    const uint own_output = gl_LocalInvocationID.x % OUTPUTS, own_rows = gl_LocalInvocationID.x / OUTPUTS * SUMS;
    const uint first_output = WORKGROUP.x * OUTPUTS, first_row = WORKGROUP.y * ROWS;
    vec4 sums = vec4(0);
    for (uint column = 0; column < args.columns; column += DEPTH) {
        stage(args.a, args.a_type, VIEW(a), args.outputs, first_output, OUTPUTS, column, 0);
        stage(args.b, F32, VIEW(b), args.rows, first_row, ROWS, column, OUTPUTS);
        barrier();
        if (first_row + own_rows < args.rows) {
            [[dont_unroll]] for (uint c = 0; c < DEPTH; c++) {
                const float a = tile[own_output][c];
                [[unroll]] for (uint r = 0; r < SUMS; r++) sums[r] += a * tile[OUTPUTS + own_rows + r][c];
            }
        }
        barrier();
    }
    const uint column = first_output + own_output;
    [[unroll]] for (uint r = 0; r < SUMS; r++) {
        const uint row = first_row + own_rows + r;
        if (row >= args.rows || column >= args.outputs) return;
        OutFloats(args.result).at[(WORKGROUP.z * args.rows + row) * args.outputs + column] = sums[r];
    }
}
