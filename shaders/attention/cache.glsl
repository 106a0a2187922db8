// The paged KV cache (ops::PagedKv, laid out as ops::CacheLayout says). The includer declares HEAD_SIZE, KV_HEADS,
// and arguments that have `places` and `page_lists`. cache_read.glsl and cache_write.glsl build on this file.
#include "attention/cells.glsl"

struct Place {
    uint position;
    uint first_page;
};

Place place_of(uint row) { return Place(Words(args.places).at[2 * row], Words(args.places).at[2 * row + 1]); }

// Where one head of one position is among the keys, and among the values, counted in heads.
uint cell_of(Place place, uint position, uint kv_head) {
    const uint page = Words(args.page_lists).at[place.first_page + position / PAGE_TOKENS];
    return (page * KV_HEADS + kv_head) * PAGE_TOKENS + position % PAGE_TOKENS;
}
