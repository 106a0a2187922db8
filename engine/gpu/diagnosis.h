#pragma once

// Why Vulkan does not show a GPU, and what to do about it.

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "engine/gpu/setup.h"

namespace vkserve::gpu {

struct Obstacle {
    std::string cause;
    std::string remedy;
    bool hides_gpu = true;  // false where there is no sign that the machine has one
};

/// "CAUSE. Remedy: REMEDY"
std::string to_string(const Obstacle& obstacle);

/// `reason` is the dynamic linker's.
Obstacle missing_loader(const std::string& reason);

/// What keeps this machine's GPUs from Vulkan, which shows hardware of the vendors in `shown`. If that is empty, the
/// result is not.
std::vector<Obstacle> diagnose(const Setup& setup, const std::set<uint32_t>& shown);

}  // namespace vkserve::gpu
