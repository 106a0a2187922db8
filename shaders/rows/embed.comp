#version 450
// ops::Embed. A thread decodes one quad. Grid: quads, rows.
#include "lib/common.glsl"

layout(constant_id = 1) const uint COLUMNS = 32;

layout(push_constant) uniform Args {
    Address table, tokens, latest, result, codebook;
    uint tile_bytes;
    uint first_row, rows;  // that `table` holds; other tokens are left to the launches for other shards
    GRID_SLICE;
} args;

#include "lib/tiles.glsl"
#include "lib/tokens.glsl"
#include "format.glsl"

void main() {
    load_format_tables();
    const uint quad = GLOBAL_THREAD, row = WORKGROUP.y;
    if (4 * quad >= COLUMNS) return;
    const uint wanted = resolve_token(Words(args.tokens).at[row], args.latest) - args.first_row;  // may wrap
    if (wanted >= args.rows) return;
    const uint held = min(wanted, args.rows - 1);
    const Spot spot = Spot(args.table, held / TILE_ROWS * args.tile_bytes, quad / 8, held % TILE_ROWS);
    const vec4 values = block_quad(load_block(spot), quad % 8);
    [[unroll]] for (uint i = 0; i < 4; i++) {
        if (4 * quad + i < COLUMNS) OutFloats(args.result).at[row * COLUMNS + 4 * quad + i] = values[i];
    }
}
