#pragma once

#include <cstdint>
#include <optional>

#include "vk/snapshot.h"

namespace vkserve::vk {

enum class MemoryUse : uint8_t {
    kDevice,   // weights, caches and activations; mapped, to be written only, where the device shares the host's memory
    kStaging,  // mapped; the host and the device both read and write it
};

/// Whether all of the device's heaps are the host's RAM.
inline bool shares_host_memory(const Snapshot& device) {
    return device.kind == DeviceKind::kIntegrated || device.kind == DeviceKind::kSoftware;
}

/// The best of the memory types whose bits are set in `allowed`, or nothing if none will do. For kDevice, a card with
/// memory of its own gets nothing rather than a slower kind than its best.
std::optional<uint32_t> choose_memory_type(const Snapshot& device, MemoryUse use, uint32_t allowed = ~0U);

/// Whether memory of this type and use gets mapped.
bool is_mapped(const Snapshot& device, MemoryUse use, uint32_t type);

}  // namespace vkserve::vk
