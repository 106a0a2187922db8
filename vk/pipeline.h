#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "vk/device.h"

namespace vkserve::vk {

/// The driver's store of compiled code. If the driver will not make one, this stays empty and does no harm.
class PipelineCache : Pinned {
public:
    /// `saved` is empty, or exactly what data() gave on a device of the same identity().
    PipelineCache(const Device& device, std::span<const std::byte> saved);
    ~PipelineCache();

    /// Differs between kinds of device, and between versions of their driver.
    static std::string identity(const Instance& instance, const Snapshot& snapshot);

    /// No pipeline may be being built.
    [[nodiscard]] std::vector<std::byte> data() const;
    [[nodiscard]] VkPipelineCache_T* handle() const { return cache_; }

private:
    const Device& device_;
    VkPipelineCache_T* cache_ = nullptr;
};

/// A compiled compute shader. Several may be built at once, from different threads.
class Pipeline : Pinned {
public:
    /// `constants` are the specialization constants in the order of their ids. `argument_bytes` is the size of the
    /// host's struct of push constants. Throws if either disagrees with the module, or if the module is past the
    /// device (see why_unfit()). A module with subgroup operations gets full subgroups of the snapshot's size.
    Pipeline(const Device& device, std::string_view name, std::span<const uint32_t> spirv,
             std::span<const uint32_t> constants, uint32_t argument_bytes, const PipelineCache* cache = nullptr);
    ~Pipeline();

    [[nodiscard]] VkPipeline_T* handle() const { return pipeline_; }

private:
    const Device& device_;
    VkPipeline_T* pipeline_ = nullptr;
};

}  // namespace vkserve::vk
