#pragma once

// Vulkan's entry points. The loader is opened at run time, so that the program starts, and can say what is missing, on
// a machine without one. Private to this layer.

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan.h>

// All are of Vulkan 1.0, which every loader exports.
// clang-format off
#define VKSERVE_VULKAN_FUNCTIONS(each) \
    each(vkAllocateCommandBuffers) \
    each(vkAllocateMemory) \
    each(vkBeginCommandBuffer) \
    each(vkBindBufferMemory) \
    each(vkCmdBindPipeline) \
    each(vkCmdDispatch) \
    each(vkCmdPipelineBarrier) \
    each(vkCmdPushConstants) \
    each(vkCmdResetQueryPool) \
    each(vkCmdWriteTimestamp) \
    each(vkCreateBuffer) \
    each(vkCreateCommandPool) \
    each(vkCreateComputePipelines) \
    each(vkCreateDevice) \
    each(vkCreateFence) \
    each(vkCreateInstance) \
    each(vkCreatePipelineCache) \
    each(vkCreatePipelineLayout) \
    each(vkCreateQueryPool) \
    each(vkCreateShaderModule) \
    each(vkDestroyBuffer) \
    each(vkDestroyCommandPool) \
    each(vkDestroyDevice) \
    each(vkDestroyFence) \
    each(vkDestroyInstance) \
    each(vkDestroyPipeline) \
    each(vkDestroyPipelineCache) \
    each(vkDestroyPipelineLayout) \
    each(vkDestroyQueryPool) \
    each(vkDestroyShaderModule) \
    each(vkEndCommandBuffer) \
    each(vkEnumerateDeviceExtensionProperties) \
    each(vkEnumerateInstanceExtensionProperties) \
    each(vkEnumerateInstanceLayerProperties) \
    each(vkEnumeratePhysicalDevices) \
    each(vkFreeCommandBuffers) \
    each(vkFreeMemory) \
    each(vkGetBufferMemoryRequirements) \
    each(vkGetDeviceProcAddr) \
    each(vkGetDeviceQueue) \
    each(vkGetInstanceProcAddr) \
    each(vkGetPhysicalDeviceMemoryProperties) \
    each(vkGetPhysicalDeviceProperties) \
    each(vkGetPhysicalDeviceQueueFamilyProperties) \
    each(vkGetPipelineCacheData) \
    each(vkGetQueryPoolResults) \
    each(vkMapMemory) \
    each(vkQueueSubmit) \
    each(vkQueueWaitIdle) \
    each(vkResetFences) \
    each(vkWaitForFences)
// clang-format on

namespace vkserve::vk {

#define VKSERVE_DECLARE(name) inline PFN_##name name = nullptr;
VKSERVE_VULKAN_FUNCTIONS(VKSERVE_DECLARE)
#undef VKSERVE_DECLARE

/// Sets those pointers, once. Throws NoLoader.
void open_loader();

}  // namespace vkserve::vk
