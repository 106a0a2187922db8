#pragma once

#include <vector>

#include "engine/gpu/launch.h"

namespace vkserve::gpu {

bool overlap(const std::vector<ops::Region>& some, const std::vector<ops::Region>& others);

/// Derives barriers from the ranges that stages declare. Validation layers cannot see a hazard behind a device
/// address, so nothing else would notice a missing one.
class HazardTracker {
public:
    /// Adds the next stage, and says whether a barrier must come before it.
    bool needs_barrier(const Stage& stage);

private:
    // Since the last barrier.
    std::vector<ops::Region> reads_;
    std::vector<ops::Region> writes_;
};

}  // namespace vkserve::gpu
