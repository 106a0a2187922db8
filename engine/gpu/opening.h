#pragma once

// What devices.cpp offers to the rest of this folder.

#include <chrono>
#include <memory>
#include <string>

#include "vk/snapshot.h"

namespace vkserve::gpu {

class Executor;

/// With the baseline kernels alone, of which none has been tested.
std::unique_ptr<Executor> open_untried(const std::string& name, const std::string& profile);

/// How long a device may take over a submission, and its driver over a kernel: $VKSERVE_WAIT_LIMIT, or a default.
std::chrono::milliseconds wait_limit(const vk::Snapshot& device);

}  // namespace vkserve::gpu
