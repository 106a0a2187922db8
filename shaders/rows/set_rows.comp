#version 450
// ops::SetRows. A thread stores a float, a pair of 16-bit values or a quantized block. Grid: those, rows.
#include "lib/common.glsl"
#include "rows/table.glsl"
#include "attention/cache_write.glsl"

float value_at(uint column) {
    const float value = Floats(args.rows).at[WORKGROUP.y * args.width + min(column, args.width - 1)];
    return column < args.width ? value : 0;
}

vec2 pair_to_cache(uint pair) { return vec2(value_at(2 * pair), value_at(2 * pair + 1)); }

void main() {
    const uint unit = GLOBAL_THREAD, index = Words(args.indices).at[WORKGROUP.y];
    if (index >= args.table_rows) return;
    if (TYPE == F32) {
        if (unit < args.width) OutFloats(args.table).at[index * args.width + unit] = value_at(unit);
    } else if (!quantized(TYPE)) {
        if (unit < HEAD_PAIRS) store_cached_pair(TYPE, args.table, index, unit, pair_to_cache(unit));
    } else if (unit * BLOCK_PAIRS < HEAD_PAIRS) {
        store_cached_block(TYPE, args.table, index, unit, unit * BLOCK_PAIRS);
    }
}
