#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "vk/handles.h"
#include "vk/snapshot.h"

namespace vkserve::vk {

/// The connection to the loader and its drivers.
class Instance : Pinned {
public:
    /// With `validate`, Khronos' validation layer must be there, and its messages become errors.
    explicit Instance(bool validate);
    ~Instance();

    [[nodiscard]] std::vector<Snapshot> snapshots() const;
    [[nodiscard]] VkPhysicalDevice_T* physical(uint32_t index) const { return devices_.at(index); }

    /// Whether the validation layer is on, and was told to check the shaders' accesses too.
    [[nodiscard]] bool gpu_assisted() const;
    /// Throws the first message of the validation layer, if it has had any.
    void check_validation() const;
    void note_validation_message(const char* message);

private:
    VkInstance_T* instance_ = nullptr;
    VkDebugUtilsMessengerEXT_T* messenger_ = nullptr;
    std::vector<VkPhysicalDevice_T*> devices_;
    mutable std::mutex mutex_;
    std::string first_message_;
};

}  // namespace vkserve::vk
