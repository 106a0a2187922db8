#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/schedule/runner.h"

namespace vkserve::runtime {

/// How a step is cut, so that one stage can begin on a piece while the one before it works on the next.
struct Pipelining {
    uint32_t most_pieces = 1;
    uint32_t least_rows = 256;  // in a piece; fewer use a GPU too poorly

    [[nodiscard]] uint32_t pieces_for(uint32_t rows) const { return std::clamp(rows / least_rows, 1U, most_pieces); }
};

/// At most `count` steps that do what `step` does, if they run in order. It must be valid, and have as many rows.
/// The last one has every row with a result or a pending token, so it gives the results of `step`, and the others need
/// not wait for an earlier step's draws.
std::vector<std::vector<Chunk>> cut_into_micro_batches(std::span<const Chunk> step, uint32_t count);

}  // namespace vkserve::runtime
