#pragma once

#include <string>
#include <vector>

#include "engine/gpu/executor.h"

namespace vkserve::gpu {

/// Gives a new executor each rung that its device's features nominate and that then passes a known-answer test
/// against the reference. Lists the other nominated rungs as rejected. Throws if the baseline fails.
void climb_ladder(Executor& executor);

}  // namespace vkserve::gpu
