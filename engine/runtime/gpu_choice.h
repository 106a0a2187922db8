#pragma once

// Which GPUs a model may use, from --device, -sm, -mg and -ts.

#include <cstddef>
#include <string>
#include <vector>

#include "engine/gpu/devices.h"
#include "engine/runtime/options.h"

namespace vkserve::runtime {

struct ChosenGpu {
    gpu::DeviceReport device;
    std::string profile;
    float proportion = 0;  // from -ts; where all have 0, free memory decides
    bool is_main = false;  // of a split by rows
};

struct GpuChoice {
    std::vector<ChosenGpu> gpus;
    std::vector<std::string> warnings;
    std::string why_none;  // if a GPU was wanted and there is none
};

/// Whether the options leave a use for a GPU. If not, Vulkan need not even be started.
bool wants_gpus(const LoadOptions& options);

/// The devices that --device names, which must be usable. With no names: each usable card once, and only the discrete
/// ones if there are any. With --require-gpu, fails if that gives none, or a software driver.
GpuChoice choose_gpus(const gpu::Survey& survey, const LoadOptions& options);

/// The device called `name`. With no name: the first that choose_gpus() would take, or null.
const gpu::DeviceReport* choose_gpu(const gpu::Survey& survey, const std::string& name);

/// Why those found none, and the remedy.
std::string explain_no_gpu(const gpu::Survey& survey);

}  // namespace vkserve::runtime
