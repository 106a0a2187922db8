#pragma once

#include <string>

#include "vk/snapshot.h"

namespace vkserve::gpu {

/// Lowers a device to one of profile_names(); an empty name changes nothing. A profile never adds a feature.
vk::Snapshot apply_profile(vk::Snapshot device, const std::string& profile);

}  // namespace vkserve::gpu
