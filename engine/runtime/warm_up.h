#pragma once

#include "engine/runtime/stage.h"

namespace vkserve::runtime {

/// The ops of the steps that warm_up() prepares.
std::vector<ops::Op> largest_ops(const Stage& stage, const Runner::Limits& limits);

/// Prepares the largest step of each kind, which builds every kernel and reserves all scratch memory, and runs a step
/// of one token. With `run_largest` it runs those too, since a GPU's driver may find that it lacks memory only then;
/// on a CPU that would show nothing and take minutes.
void warm_up(Stage& stage, const Runner::Limits& limits, bool run_largest);

}  // namespace vkserve::runtime
