#include "vk/memory_choice.h"

#include <tuple>

namespace vkserve::vk {

std::optional<uint32_t> choose_memory_type(const Snapshot& device, MemoryUse use, uint32_t allowed) {
    // Mappable video memory is scarce on discrete cards, and slow for the host to read: both uses avoid it.
    const auto merit = [&](const MemoryType& type) {
        const uint64_t heap_bytes = device.heaps[type.heap].bytes;
        return use == MemoryUse::kDevice ? std::tuple(type.device_local, heap_bytes, uint64_t{!type.mappable})
                                         : std::tuple(type.host_cached, uint64_t{!type.device_local}, heap_bytes);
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
