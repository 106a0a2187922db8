#pragma once

#include <memory>

#include "vk/handles.h"
#include "vk/instance.h"
#include "vk/snapshot.h"

namespace vkserve::vk {

/// Every pipeline has this many bytes of push constants, the least that Vulkan promises, and no descriptors.
inline constexpr uint32_t kPushBytes = 128;
/// A kernel's own arguments take at most this many. The rest is GRID_SLICE of shaders/lib/common.glsl.
inline constexpr uint32_t kArgumentBytes = 112;

/// An opened device with one compute queue. It must outlive every object made from it.
class Device : Pinned {
public:
    /// Enables the features of `snapshot` and no others, so a lowered snapshot makes a really weaker device.
    Device(std::shared_ptr<const Instance> instance, Snapshot snapshot);
    ~Device();

    [[nodiscard]] const Snapshot& snapshot() const { return snapshot_; }
    [[nodiscard]] const Instance& instance() const { return *instance_; }

    [[nodiscard]] VkDevice_T* handle() const { return device_; }
    [[nodiscard]] VkQueue_T* queue() const { return queue_; }
    [[nodiscard]] VkCommandPool_T* command_pool() const { return command_pool_; }
    [[nodiscard]] VkPipelineLayout_T* pipeline_layout() const { return pipeline_layout_; }

private:
    void destroy();

    std::shared_ptr<const Instance> instance_;
    Snapshot snapshot_;
    VkDevice_T* device_ = nullptr;
    VkQueue_T* queue_ = nullptr;
    VkCommandPool_T* command_pool_ = nullptr;
    VkPipelineLayout_T* pipeline_layout_ = nullptr;
};

}  // namespace vkserve::vk
