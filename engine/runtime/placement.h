#pragma once

// Which device to use, and which layers go to it.

#include <cstdint>
#include <string>

#include "engine/gpu/devices.h"

namespace vkserve::runtime {

/// Consecutive pieces of a model: the embedding table, layers, and the head with its sampling.
struct Part {
    bool embeddings = false;
    uint32_t first_layer = 0;
    uint32_t layers = 0;
    bool head = false;

    [[nodiscard]] bool empty() const { return !embeddings && layers == 0 && !head; }
    bool operator==(const Part&) const = default;
};

/// The CPU's part runs first.
struct Placement {
    Part cpu;
    Part gpu;
};

/// `gpu_layers` is as in LoadOptions. The embeddings stay with the first layer.
Placement place(uint32_t layers, int32_t gpu_layers);

/// The device called `name`, which must be usable. With no name: the first usable hardware GPU, a discrete one if
/// there is any, or null.
const gpu::DeviceReport* choose_gpu(const gpu::Survey& survey, const std::string& name);

/// Why choose_gpu() found none.
std::string explain_no_gpu(const gpu::Survey& survey);

}  // namespace vkserve::runtime
