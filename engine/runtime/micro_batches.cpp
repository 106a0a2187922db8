#include "engine/runtime/micro_batches.h"

#include <algorithm>

namespace vkserve::runtime {
namespace {

/// The first rows of a chunk, which only fill the cache.
size_t leading_rows(const Chunk& chunk) {
    const size_t results = chunk.logit_rows() + chunk.states;
    const size_t pending = !chunk.tokens.empty() && chunk.tokens.back() == kPendingToken ? 1 : 0;
    return chunk.tokens.size() - std::max(results, pending);
}

/// Returns the first rows, and leaves the others.
Chunk cut_off(Chunk& chunk, uint32_t rows) {
    Chunk first{.slot = chunk.slot,
                .position = chunk.position,
                .tokens = chunk.tokens.first(rows),
                .pages = chunk.pages,
                .window_pages = chunk.window_pages,
                .recurrent = chunk.recurrent,
                .images = chunk.images,
                .next = rows < chunk.tokens.size() ? std::max(chunk.tokens[rows], 0) : chunk.next};
    chunk.position += rows;
    chunk.tokens = chunk.tokens.subspan(rows);
    StateUse& rest = chunk.recurrent;
    rest.from = rest.to;
    (rest.snapshot_rows <= rows ? rest : first.recurrent).snapshot = kNoState;
    rest.snapshot_rows -= std::min(rest.snapshot_rows, rows);
    return first;
}

}  // namespace

std::vector<std::vector<Chunk>> cut_into_micro_batches(std::span<const Chunk> step, uint32_t count) {
    size_t rows = 0;
    for (const Chunk& chunk : step) rows += chunk.tokens.size();

    std::vector<std::vector<Chunk>> pieces;
    std::vector<Chunk> last;
    size_t room = 0;  // in pieces.back()
    for (Chunk rest : step) {
        while (leading_rows(rest) > 0 && (room > 0 || pieces.size() + 1 < count)) {
            if (room == 0) {
                pieces.emplace_back();
                room = rows / count;
            }
            const size_t taken = std::min(room, leading_rows(rest));
            pieces.back().push_back(cut_off(rest, taken));
            room -= taken;
        }
        if (!rest.tokens.empty()) last.push_back(rest);
    }
    pieces.push_back(std::move(last));
    return pieces;
}

}  // namespace vkserve::runtime
