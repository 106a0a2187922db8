#pragma once

#include <memory>
#include <vector>

#include "engine/runtime/load.h"
#include "engine/runtime/stage.h"

namespace vkserve::runtime {

/// Runs each step through `stages`, whose parts make up one model in order. The residual stream passes between
/// them through the host. With one stage, submit() never waits.
std::unique_ptr<ModelRunner> make_staged_runner(std::vector<std::unique_ptr<Stage>> stages,
                                                const Runner::Limits& limits);

}  // namespace vkserve::runtime
