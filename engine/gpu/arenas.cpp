#include "engine/gpu/arenas.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/base/host.h"
#include "engine/quant/tiles.h"

namespace vkserve::gpu {
namespace {

constexpr uint64_t kMiB = uint64_t{1} << 20;
constexpr uint64_t kSmallestArena = 16 * kMiB;
constexpr uint64_t kLargestArena = 256 * kMiB;
constexpr uint64_t kLargestRegion = 2047 * kMiB;  // a driver may work out an offset as a signed 32-bit number
constexpr uint64_t kHeadroom = 768 * kMiB;        // for scratch memory, the ends of arenas and the driver

/// The heap of the weights; an empty one if there is none.
vk::Heap heap_of(const vk::Snapshot& device) {
    const auto type = vk::choose_memory_type(device, vk::MemoryUse::kDevice);
    return type ? device.heaps[device.memory_types[*type].heap] : vk::Heap{};
}

}  // namespace

// Some drivers allow an allocation that is larger than the heap. A buffer has room to align its start.
uint64_t Arenas::largest_region() const {
    const vk::Snapshot& snapshot = device_.snapshot();
    const uint64_t buffer = std::min({snapshot.limits.allocation_bytes, heap_of(snapshot).bytes, kLargestRegion});
    return (std::max<uint64_t>(buffer / kTileAlignment, 1) - 1) * kTileAlignment;
}

ops::Region Arenas::allocate(uint64_t bytes) {
    const uint64_t limit = largest_region();
    if (bytes > limit) {
        throw BufferTooLarge(fmt::format("a buffer of {} MiB is needed, and {} allows {} MiB in one piece",
                                         ceil_div(bytes, kMiB), device_.snapshot().product,
                                         (limit + kTileAlignment) / kMiB));
    }
    const uint64_t padded = round_up(std::max(bytes, uint64_t{1}), kTileAlignment);
    if (padded > rest_.bytes) {
        // Arenas grow with the model. A region that would abandon much of one gets a buffer to itself.
        const uint64_t arena = std::min(std::clamp(taken_ / 4, kSmallestArena, kLargestArena), limit);
        if (padded > arena / 8) return add_buffer(padded).first(bytes);
        rest_ = add_buffer(arena);
    }
    const ops::Region region = rest_.first(bytes);
    rest_ = rest_.slice(padded, rest_.bytes - padded);
    return region;
}

ops::Region Arenas::add_buffer(uint64_t bytes) {
    const vk::Buffer& buffer = buffers_.emplace_back(device_, bytes + kTileAlignment, vk::MemoryUse::kDevice);
    taken_ += buffer.bytes();
    return {round_up(buffer.address(), kTileAlignment), bytes};
}

void Arenas::release(const Mark& mark) {
    while (buffers_.size() > mark.buffers) buffers_.pop_back();
    rest_ = mark.rest;
    taken_ = mark.taken;
}

uint64_t Arenas::free_bytes() const {
    const vk::Snapshot& snapshot = device_.snapshot();
    const vk::Heap heap = heap_of(snapshot);
    uint64_t free = heap.free_bytes - std::min(heap.free_bytes, taken_);
    if (snapshot.kind != vk::DeviceKind::kDiscrete) free = std::min(free, available_memory());
    return free - std::min({free, kHeadroom, heap.bytes / 8});
}

}  // namespace vkserve::gpu
