#include "vk/memory_choice.h"

#include <array>

namespace vkserve::vk {

std::optional<uint32_t> choose_memory_type(const Snapshot& device, MemoryUse use, uint32_t allowed) {
    // Mappable video memory is scarce on discrete cards, and slow for the host to read: both uses avoid it.
    // An integrated GPU has only the host's memory, and what it calls local may be a small carve-out of that.
    const bool shares_memory = device.kind == DeviceKind::kIntegrated;
    const auto merit = [&](const MemoryType& type) -> std::array<uint64_t, 5> {
        const uint64_t heap_bytes = device.heaps[type.heap].bytes;
        if (use == MemoryUse::kStaging) return {type.host_cached, !type.device_local, heap_bytes};
        return {type.device_local || shares_memory, heap_bytes, type.device_local, !type.mappable, !type.host_cached};
    };
    std::optional<uint32_t> best;
    for (uint32_t index = 0; index < device.memory_types.size(); ++index) {
        const MemoryType& type = device.memory_types[index];
        if ((allowed >> index & 1) == 0 || type.special || (use == MemoryUse::kStaging && !type.mappable)) continue;
        if (!best || merit(type) > merit(device.memory_types[*best])) best = index;
    }
    return best;
}

}  // namespace vkserve::vk
