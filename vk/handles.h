#pragma once

// Vulkan's handle types, so that the headers of this layer need not include Vulkan's.

struct VkInstance_T;
struct VkDebugUtilsMessengerEXT_T;
struct VkPhysicalDevice_T;
struct VkDevice_T;
struct VkQueue_T;
struct VkCommandPool_T;
struct VkCommandBuffer_T;
struct VkPipelineLayout_T;
struct VkPipelineCache_T;
struct VkPipeline_T;
struct VkBuffer_T;
struct VkDeviceMemory_T;
struct VkFence_T;
struct VkQueryPool_T;

namespace vkserve::vk {

/// The base of classes that own a Vulkan object, which is neither copied nor moved.
class Pinned {
public:
    Pinned() = default;
    Pinned(const Pinned&) = delete;
    Pinned& operator=(const Pinned&) = delete;
};

}  // namespace vkserve::vk
