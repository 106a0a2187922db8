#pragma once

// The steps of opening a device, for the trials and the self-test.

#include <memory>
#include <optional>
#include <string>

#include "engine/gpu/ladder.h"
#include "vk/instance.h"

namespace vkserve::gpu {

class Executor;

/// One serves the whole process. Starting a driver can take a second, and the validation layer crashes at exit if
/// another instance has come and gone.
/// Only the first call's `validation` counts. Without one, the environment decides.
std::shared_ptr<const vk::Instance> shared_instance(std::optional<vk::Validation> validation = {});

/// Fails if there is no device of that name, or if no kernel can run on it.
vk::Snapshot usable_device(const std::string& name, const std::string& profile);

/// What the trials leave of the device's rungs. Warns of each that they rejected.
Ladder tried_ladder(const std::string& name, const std::string& profile, Climb climb, bool deterministic);

/// With the baseline kernels alone, of which none has been tested.
std::unique_ptr<Executor> open_untried(const std::string& name, const std::string& profile);

std::unique_ptr<Executor> open_with(const std::string& name, const std::string& profile, Ladder ladder);

}  // namespace vkserve::gpu
