#include "vk/memory_choice.h"

#include <array>

namespace vkserve::vk {
namespace {

/// A type that is cached and not coherent is not mappable for us, but it is the host's to see all the same.
bool hidden_from_host(const MemoryType& type) { return !type.mappable && !type.host_cached; }

/// Larger is better, and earlier entries weigh more.
std::array<uint64_t, 4> merit_of(const Snapshot& device, MemoryUse use, const MemoryType& type) {
    const uint64_t heap_bytes = device.heaps[type.heap].bytes;
    // Mappable video memory is scarce on discrete cards, and slow for the host to read: both uses avoid it.
    if (use == MemoryUse::kStaging) return {type.host_cached, !type.device_local, heap_bytes};
    if (!shares_host_memory(device)) return {type.device_local, hidden_from_host(type), heap_bytes, !type.host_cached};
    // What an integrated GPU calls local may be a small carve-out. Cached types make it snoop the host's caches.
    return {heap_bytes, type.device_local, type.mappable, !type.host_cached};
}

std::optional<uint32_t> best_type(const Snapshot& device, MemoryUse use, uint32_t allowed) {
    std::optional<uint32_t> best;
    for (uint32_t index = 0; index < device.memory_types.size(); ++index) {
        const MemoryType& type = device.memory_types[index];
        if ((allowed >> index & 1) == 0 || type.special || (use == MemoryUse::kStaging && !type.mappable)) continue;
        if (!best || merit_of(device, use, type) > merit_of(device, use, device.memory_types[*best])) best = index;
    }
    return best;
}

}  // namespace

std::optional<uint32_t> choose_memory_type(const Snapshot& device, MemoryUse use, uint32_t allowed) {
    const std::optional<uint32_t> best = best_type(device, use, allowed);
    if (!best || use == MemoryUse::kStaging || shares_host_memory(device)) return best;
    const MemoryType& ideal = device.memory_types[*best_type(device, use, ~0U)];
    return merit_of(device, use, device.memory_types[*best]) < merit_of(device, use, ideal) ? std::nullopt : best;
}

bool is_mapped(const Snapshot& device, MemoryUse use, uint32_t type) {
    return device.memory_types[type].mappable && (use == MemoryUse::kStaging || shares_host_memory(device));
}

}  // namespace vkserve::vk
