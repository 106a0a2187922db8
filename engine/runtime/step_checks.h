#pragma once

#include <span>

#include "engine/models/hyperparameters.h"
#include "engine/schedule/runner.h"

namespace vkserve::runtime {

/// Fails if the step breaks a rule of Chunk or of the limits, since a device would not notice.
void check_step(std::span<const Chunk> chunks, const Runner::Limits& limits, const models::Hyperparameters& hyper);

}  // namespace vkserve::runtime
