#include "engine/gpu/budget.h"

#include <algorithm>

#include "engine/base/host.h"
#include "engine/quant/tiles.h"
#include "vk/memory_choice.h"

namespace vkserve::gpu {
namespace {

constexpr uint64_t kLargestRegion = uint64_t{2047} << 20;  // a driver may work out an offset as a signed 32-bit number
constexpr uint64_t kHeadroom = uint64_t{768} << 20;        // for scratch memory, the ends of arenas and the driver

}  // namespace

vk::Heap weight_heap(const vk::Snapshot& device) {
    const auto type = vk::choose_memory_type(device, vk::MemoryUse::kDevice);
    return type ? device.heaps[device.memory_types[*type].heap] : vk::Heap{};
}

// Some drivers allow an allocation that is larger than the heap. A buffer has room to align its start.
uint64_t largest_region_on(const vk::Snapshot& device) {
    const uint64_t buffer = std::min({device.limits.allocation_bytes, weight_heap(device).bytes, kLargestRegion});
    return (std::max<uint64_t>(buffer / kTileAlignment, 1) - 1) * kTileAlignment;
}

bool is_carved_out(const vk::Snapshot& device) {
    return device.kind == vk::DeviceKind::kIntegrated && weight_heap(device).bytes > total_memory();
}

uint64_t budget_of(const vk::Snapshot& device, uint64_t taken) {
    const vk::Heap heap = weight_heap(device);
    uint64_t free = heap.free_bytes - std::min(heap.free_bytes, taken);
    if (device.kind != vk::DeviceKind::kDiscrete && !is_carved_out(device)) free = std::min(free, available_memory());
    return free - std::min({free, kHeadroom, heap.bytes / 8});
}

}  // namespace vkserve::gpu
