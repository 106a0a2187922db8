#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>

#include "engine/base/error.h"
#include "engine/ops/ops.h"
#include "vk/buffer.h"

namespace vkserve::gpu {

class BufferTooLarge : public Error {
public:
    using Error::Error;
};

/// Device memory that is handed out in order, from a few large allocations.
class Arenas {
public:
    explicit Arenas(const vk::Device& device) : device_(device) {}

    [[nodiscard]] uint64_t largest_region() const;
    /// Aligned to 128 bytes. Consecutive small regions are usually adjacent.
    ops::Region allocate(uint64_t bytes);
    /// The host's view of a region; empty if it has none. It may be write-combined, and so very slow to read.
    [[nodiscard]] std::span<std::byte> mapped(ops::Region region) const;

    /// What the heap had free when the device was opened, less what was taken since and some headroom.
    [[nodiscard]] uint64_t free_bytes() const;

    struct Mark {
        size_t buffers;
        ops::Region rest;
        uint64_t taken;
    };
    [[nodiscard]] Mark mark() const { return {buffers_.size(), rest_, taken_}; }
    /// Frees all that was allocated since. No work that uses it may be running.
    void release(const Mark& mark);

private:
    ops::Region add_buffer(uint64_t bytes);

    const vk::Device& device_;
    std::deque<vk::Buffer> buffers_;
    ops::Region rest_;  // of the current arena
    uint64_t taken_ = 0;
};

}  // namespace vkserve::gpu
