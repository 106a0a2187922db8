#pragma once

#include <optional>

#include "vk/handles.h"
#include "vk/snapshot.h"

namespace vkserve::vk {

/// Asks the driver about a device.
Snapshot capture(VkInstance_T* instance, VkPhysicalDevice_T* device);

struct QueueFamily {
    uint32_t index;
    uint32_t timestamp_bits;
};

/// The family to compute on: one without graphics if there is one, since it takes submissions faster.
std::optional<QueueFamily> compute_family(VkPhysicalDevice_T* device);

}  // namespace vkserve::vk
