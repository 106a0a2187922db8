#pragma once

#include <string>

#include "vk/snapshot.h"

namespace vkserve::gpu {

/// Lowers a device to the limits in VKSERVE_DEVICE_LIMITS, and to one of profile_names() unless the name is empty.
/// Neither adds a feature or raises a limit.
vk::Snapshot apply_profile(vk::Snapshot device, const std::string& profile);

}  // namespace vkserve::gpu
