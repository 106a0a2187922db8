#version 450
// ops::GetRows. Grid: columns, rows.
#include "lib/common.glsl"
#include "lib/bits.glsl"
#include "rows/table.glsl"
#include "attention/cache_read.glsl"

void main() {
    const uint column = GLOBAL_THREAD, row = WORKGROUP.y;
    if (column >= args.width) return;
    const uint index = Words(args.indices).at[row], inside = min(index, args.table_rows - 1);
    const float value = TYPE == F32 ? Floats(args.table).at[inside * args.width + column]
                                    : cached_pair(TYPE, args.table, inside, column / 2)[column % 2];
    store_or_nan(args.rows, row * args.width + column, index == inside, value);
}
