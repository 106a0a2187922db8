#include "engine/gpu/arenas.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/gpu/budget.h"
#include "engine/quant/tiles.h"

namespace vkserve::gpu {
namespace {

constexpr uint64_t kMiB = uint64_t{1} << 20;
constexpr uint64_t kSmallestArena = 16 * kMiB;
constexpr uint64_t kLargestArena = 256 * kMiB;

}  // namespace

uint64_t Arenas::largest_region() const { return largest_region_on(device_.snapshot()); }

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

std::span<std::byte> Arenas::mapped(ops::Region region) const {
    for (const vk::Buffer& buffer : buffers_) {
        const uint64_t offset = region.address - buffer.address();  // wraps around if the buffer comes later
        if (offset < buffer.mapped().size()) return buffer.mapped().subspan(offset, region.bytes);
    }
    return {};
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

uint64_t Arenas::free_bytes() const { return budget_of(device_.snapshot(), taken_); }

}  // namespace vkserve::gpu
