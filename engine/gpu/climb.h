#pragma once

#include <string>
#include <vector>

#include "engine/gpu/executor.h"

namespace vkserve::gpu {

/// Gives a new executor each rung that its device's features nominate and that then passes a known-answer test
/// against the reference. Returns why each of the other nominated rungs was rejected. Throws if the baseline fails.
std::vector<std::string> climb_ladder(Executor& executor);

}  // namespace vkserve::gpu
