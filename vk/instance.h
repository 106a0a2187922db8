#pragma once

#include <string>
#include <vector>

#include "vk/handles.h"
#include "vk/snapshot.h"
#include "vk/validation.h"

namespace vkserve::vk {

/// The connection to the loader and its drivers.
class Instance : Pinned {
public:
    /// Unless validation is off, Khronos' layer must be there.
    explicit Instance(Validation validation);
    ~Instance();

    [[nodiscard]] std::vector<Snapshot> snapshots() const;
    [[nodiscard]] VkInstance_T* handle() const { return instance_; }
    [[nodiscard]] VkPhysicalDevice_T* physical(uint32_t index) const { return devices_.at(index); }

    [[nodiscard]] Validation validation() const { return validation_; }
    /// Whether the validation layer is on, and was told to check the shaders' accesses too.
    [[nodiscard]] bool gpu_assisted() const;
    /// Under strict validation, throws the layer's first message, if it has had any.
    void check_validation() const;
    [[nodiscard]] MessageLog& messages() const { return messages_; }

private:
    Validation validation_;
    VkInstance_T* instance_ = nullptr;
    VkDebugUtilsMessengerEXT_T* messenger_ = nullptr;
    std::vector<VkPhysicalDevice_T*> devices_;
    mutable MessageLog messages_;
};

/// Starts Vulkan once more, and returns the errors that the loader reports on the way, such as why a driver is skipped.
std::vector<std::string> loader_complaints();

}  // namespace vkserve::vk
