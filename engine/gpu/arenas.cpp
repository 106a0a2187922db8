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
constexpr uint64_t kLargestRegion = 4095 * kMiB;  // kernels hold offsets in 32 bits
constexpr uint64_t kHeadroom = 768 * kMiB;        // for scratch memory, the ends of arenas and the driver

}  // namespace

ops::Region Arenas::allocate(uint64_t bytes) {
    const uint64_t limit = std::min(device_.snapshot().limits.allocation_bytes, kLargestRegion);
    if (bytes > limit - kTileAlignment) {
        fail("a buffer of {} MiB is needed, and {} allows {} MiB in one piece", bytes / kMiB,
             device_.snapshot().product, limit / kMiB);
    }
    const uint64_t padded = round_up(std::max(bytes, uint64_t{1}), kTileAlignment);
    if (padded > rest_.bytes) {
        // Arenas grow with the model. A region that would abandon much of one gets a buffer to itself.
        const uint64_t arena = std::min(std::clamp(taken_ / 4, kSmallestArena, kLargestArena), limit - kTileAlignment);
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
    const auto type = vk::choose_memory_type(snapshot, vk::MemoryUse::kDevice);
    if (!type) return 0;
    const vk::Heap& heap = snapshot.heaps[snapshot.memory_types[*type].heap];
    uint64_t free = heap.free_bytes - std::min(heap.free_bytes, taken_);
    if (snapshot.kind != vk::DeviceKind::kDiscrete) free = std::min(free, available_memory());
    return free - std::min({free, kHeadroom, heap.bytes / 8});
}

}  // namespace vkserve::gpu
