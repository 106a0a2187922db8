#pragma once

// The names of the Vulkan devices, and which of them are one card.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "vk/snapshot.h"

namespace vkserve::gpu {

inline constexpr const char* kVisibleDevices = "GGML_VK_VISIBLE_DEVICES";

struct Listed {
    std::string name;  // "Vulkan0"
    std::string card;  // the name of the entry that stands for this hardware: its own, unless a driver is preferred
    vk::Snapshot snapshot;
};

/// Numbers the devices in the loader's order. `visible` is the value of kVisibleDevices, if that is set: positions in
/// that order, which alone are then listed, and numbered anew.
std::vector<Listed> list_devices(std::span<const vk::Snapshot> found, std::optional<std::string_view> visible);

}  // namespace vkserve::gpu
