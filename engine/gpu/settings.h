#pragma once

// What environment variables set for every device. A number that cannot be understood is an error.

#include <chrono>

#include "vk/snapshot.h"

namespace vkserve::gpu {

/// How long a device may take over a submission, and its driver over a kernel: $VKSERVE_WAIT_LIMIT, or a default.
std::chrono::milliseconds wait_limit(const vk::Snapshot& device);

/// The aim that VKSERVE_SUBMISSION_MS gives, or 0.1 s. It is infinite if the variable is 0.
double submission_aim_seconds();

/// Whether $VKSERVE_VULKAN_VALIDATION is 1, which asks for the validation layer.
bool validation_wanted();

}  // namespace vkserve::gpu
