#pragma once

#include <memory>
#include <vector>

#include "engine/runtime/load.h"
#include "engine/runtime/micro_batches.h"
#include "engine/runtime/stage.h"

namespace vkserve::runtime {

/// Runs each step through a Pipeline of `stages`, within the limits of the deployment's plan.
std::unique_ptr<ModelRunner> make_staged_runner(std::vector<std::unique_ptr<Stage>> stages, Deployment deployment,
                                                const Pipelining& pipelining = {},
                                                std::unique_ptr<ImageEncoder> encoder = nullptr,
                                                std::unique_ptr<Runner> draft = nullptr);

}  // namespace vkserve::runtime
