#pragma once

// What a sequence's images mean for the rows of one chunk.

#include <array>
#include <cstdint>
#include <vector>

#include "engine/schedule/runner.h"

namespace vkserve::runtime {

/// Positions that are all text, or all of one image.
struct Stretch {
    uint32_t position = 0;
    uint32_t rows = 0;
    const PromptImage* image = nullptr;
    uint32_t lag = 0;  // how far the earlier images leave the coordinates behind the positions

    /// Time, height and width: see models::ImageIntake::has_axes.
    [[nodiscard]] std::array<uint32_t, 3> coordinates_of(uint32_t row) const;
};

/// They cover the chunk, in order.
std::vector<Stretch> stretches_of(const Chunk& chunk);

}  // namespace vkserve::runtime
