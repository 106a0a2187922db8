#pragma once

// What devices.cpp offers to the rest of this folder.

#include <memory>
#include <string>

namespace vkserve::gpu {

class Executor;

/// With the baseline kernels alone, of which none has been tested.
std::unique_ptr<Executor> open_untried(const std::string& name, const std::string& profile);

}  // namespace vkserve::gpu
