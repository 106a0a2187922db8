#pragma once

#include <cstdint>
#include <optional>

#include "vk/snapshot.h"

namespace vkserve::vk {

enum class MemoryUse : uint8_t {
    kDevice,   // weights, caches and activations
    kStaging,  // mapped; the host and the device both read and write it
};

/// The best of the memory types whose bits are set in `allowed`, or nothing if none will do.
std::optional<uint32_t> choose_memory_type(const Snapshot& device, MemoryUse use, uint32_t allowed = ~0U);

}  // namespace vkserve::vk
