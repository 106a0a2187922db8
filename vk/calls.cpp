#include "vk/calls.h"

#include <fmt/format.h>

#include <string>

#include "vk/error.h"

namespace vkserve::vk {
namespace {

std::string describe(VkResult result) {
    switch (result) {
        case VK_ERROR_OUT_OF_HOST_MEMORY:
            return "out of host memory";
        case VK_ERROR_OUT_OF_DEVICE_MEMORY:
            return "out of device memory";
        case VK_ERROR_INITIALIZATION_FAILED:
            return "the driver failed to initialise";
        case VK_ERROR_DEVICE_LOST:
            return "the device was lost";
        case VK_ERROR_LAYER_NOT_PRESENT:
            return "a requested layer is not installed";
        case VK_ERROR_EXTENSION_NOT_PRESENT:
        case VK_ERROR_FEATURE_NOT_PRESENT:
            return "the driver lacks a feature that it listed";
        case VK_ERROR_INCOMPATIBLE_DRIVER:
            return "no Vulkan driver is installed, or none could be loaded";
        case VK_ERROR_MEMORY_MAP_FAILED:
            return "the driver cannot map the memory";
        case VK_ERROR_TOO_MANY_OBJECTS:
            return "the driver allows no more of these";
        case VK_ERROR_UNKNOWN:
            return "the driver failed without saying why";
        case VK_TIMEOUT:
            return "the device did not answer in time";
        default:
            return fmt::format("Vulkan error {}", static_cast<int>(result));
    }
}

}  // namespace

void check(VkResult result, std::string_view doing) {
    if (result == VK_SUCCESS) return;
    const std::string message = fmt::format("{}: {}", doing, describe(result));
    if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY) throw OutOfDeviceMemory(message);
    if (result == VK_ERROR_OUT_OF_HOST_MEMORY) throw OutOfHostMemory(message);
    throw Error(message);
}

}  // namespace vkserve::vk
