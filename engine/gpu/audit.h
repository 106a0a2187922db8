#pragma once

// What `vkserve validate` asks of the GPUs: what they are, and what GPU-assisted validation finds in their kernels.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "vk/validation.h"

namespace vkserve::gpu {

struct ShaderCode {
    std::string_view name;
    std::span<const std::byte> spirv;
};

/// Those of this build that a workload can reach.
std::vector<ShaderCode> workload_shaders();

struct Hardware {
    std::string product;
    std::string driver;  // with its version
};

Hardware hardware_of(const std::string& device);

// One of the next two comes before the first use of a device, and while there is only one thread. Each overrules what
// the environment says of the validation layer. Kernels are tried without it, so they are chosen as in production.

void keep_validation_off();

/// Has the layer check every access of the shaders, and counts its messages. Fails if the layer cannot be loaded.
void count_validation_messages();

/// What the layer has said since the last call.
std::vector<vk::LayerMessages> take_validation_messages();

/// Runs a kernel once as it should be and once on a misaligned address, and fails unless the layer reports the second
/// alone and names the kernel. Takes the layer's messages.
void prove_validation(const std::string& device, const std::string& profile);

}  // namespace vkserve::gpu
