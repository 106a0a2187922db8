#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "vk/device.h"

namespace vkserve::vk {

/// A compiled compute shader. Several may be built at once, from different threads.
class Pipeline : Pinned {
public:
    /// `constants` are the specialization constants in the order of their ids. `argument_bytes` is the size of the
    /// host's struct of push constants. Throws if either disagrees with the module, or if the module needs a feature
    /// that is not enabled. A module with subgroup operations gets full subgroups of the snapshot's size.
    Pipeline(const Device& device, std::string_view name, std::span<const uint32_t> spirv,
             std::span<const uint32_t> constants, uint32_t argument_bytes);
    ~Pipeline();

    [[nodiscard]] VkPipeline_T* handle() const { return pipeline_; }

private:
    const Device& device_;
    VkPipeline_T* pipeline_ = nullptr;
};

}  // namespace vkserve::vk
