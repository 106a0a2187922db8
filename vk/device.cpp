#include "vk/device.h"

#include <utility>

#include "vk/calls.h"
#include "vk/capture.h"
#include "vk/error.h"

namespace vkserve::vk {
namespace {

VkDevice create_device(VkPhysicalDevice physical, const Snapshot& snapshot, uint32_t family) {
    const Features& wanted = snapshot.features;
    const float priority = 1;
    const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                        .queueFamilyIndex = family,
                                        .queueCount = 1,
                                        .pQueuePriorities = &priority};
    VkDeviceCreateInfo info{
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue};

    std::vector<const char*> extensions;
    if (snapshot.api_minor < 1) extensions.push_back(VK_KHR_DEVICE_GROUP_EXTENSION_NAME);
    if (snapshot.api_minor < 2) extensions.push_back(VK_KHR_BUFFER_DEVICE_ADDRESS_EXTENSION_NAME);
    VkPhysicalDeviceBufferDeviceAddressFeatures addresses{
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES, .bufferDeviceAddress = VK_TRUE};
    chain(info, addresses);

    VkPhysicalDeviceVulkan13Features v13{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES,
                                         .subgroupSizeControl = VK_TRUE,
                                         .computeFullSubgroups = VK_TRUE,
                                         .shaderIntegerDotProduct = wanted.integer_dot};
    if (wanted.subgroup_size != 0) chain(info, v13);

    VkPhysicalDeviceShaderFloat16Int8Features halves{
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES, .shaderFloat16 = VK_TRUE};
    VkPhysicalDeviceVulkanMemoryModelFeatures memory_model{
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES,
        .vulkanMemoryModel = VK_TRUE,
        .vulkanMemoryModelDeviceScope = VK_TRUE};
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR, .cooperativeMatrix = VK_TRUE};
    if (!wanted.matrix_shapes.empty()) {
        extensions.push_back(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME);
        chain(info, halves);
        chain(info, memory_model);
        chain(info, matrices);
    }

    info.enabledExtensionCount = static_cast<uint32_t>(extensions.size());
    info.ppEnabledExtensionNames = extensions.data();
    VkDevice device = nullptr;
    check(vkCreateDevice(physical, &info, nullptr, &device), "opening " + snapshot.product);
    return device;
}

}  // namespace

Device::Device(std::shared_ptr<const Instance> instance, Snapshot snapshot)
    : instance_(std::move(instance)), snapshot_(std::move(snapshot)) {
    VkPhysicalDevice physical = instance_->physical(snapshot_.index);
    const auto family = compute_family(physical);
    if (!family) throw Error(snapshot_.product + " has no compute queue");
    device_ = create_device(physical, snapshot_, family->index);
    vkGetDeviceQueue(device_, family->index, 0, &queue_);

    const VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                       .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                       .queueFamilyIndex = family->index};
    const VkPushConstantRange arguments{.stageFlags = VK_SHADER_STAGE_COMPUTE_BIT, .size = kPushBytes};
    const VkPipelineLayoutCreateInfo layout{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                            .pushConstantRangeCount = 1,
                                            .pPushConstantRanges = &arguments};
    try {
        command_pool_ = create_object(vkCreateCommandPool, device_, pool, "creating a command pool");
        pipeline_layout_ = create_object(vkCreatePipelineLayout, device_, layout, "creating a pipeline layout");
    } catch (const Error&) {
        destroy();
        throw;
    }
}

Device::~Device() { destroy(); }

void Device::destroy() {
    vkDestroyPipelineLayout(device_, pipeline_layout_, nullptr);
    vkDestroyCommandPool(device_, command_pool_, nullptr);
    vkDestroyDevice(device_, nullptr);
}

}  // namespace vkserve::vk
