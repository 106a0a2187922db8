#pragma once

// Recording work, submitting it and timing it. One thread at a time uses these for a given device.

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "vk/device.h"
#include "vk/pipeline.h"

namespace vkserve::vk {

/// Workgroups along each axis.
using Grid = std::array<uint32_t, 3>;

inline uint64_t workgroups_in(Grid grid) { return uint64_t{grid[0]} * grid[1] * grid[2]; }

/// Consecutive workgroups of a grid, numbered along x, then y, then z.
struct WorkgroupRange {
    uint64_t first = 0;
    uint64_t count = 0;
};

/// A box of workgroups that one dispatch runs.
struct GridSlice {
    Grid first;
    Grid size;
};

/// Boxes, no larger than `limit` along any axis, that hold each workgroup of the range once.
std::vector<GridSlice> slices_of(Grid grid, WorkgroupRange range, Grid limit);

/// A row of instants that the device records.
class Timestamps : Pinned {
public:
    Timestamps(const Device& device, uint32_t count);
    ~Timestamps();

    /// The seconds between each instant and the next. The work that records them must have finished.
    [[nodiscard]] std::vector<double> intervals() const;

private:
    friend class Commands;

    const Device& device_;
    uint32_t count_;
    VkQueryPool_T* pool_ = nullptr;
};

/// A command buffer. Once ended it can be submitted many times, also while it is still running.
class Commands : Pinned {
public:
    explicit Commands(const Device& device);
    ~Commands();

    /// Discards what was recorded, which must not be running.
    void begin();
    void end();

    /// Runs a grid of any size, or a part of it, in as many slices as the device's limits make necessary.
    void dispatch(const Pipeline& pipeline, std::span<const std::byte> arguments, Grid grid, WorkgroupRange range);
    void dispatch(const Pipeline& pipeline, std::span<const std::byte> arguments, Grid grid) {
        dispatch(pipeline, arguments, grid, {0, workgroups_in(grid)});
    }
    /// Later dispatches wait for all earlier ones on the queue, and see what they wrote.
    void barrier();
    /// The host sees what earlier dispatches wrote, once it has waited for the fence.
    void host_barrier();

    void reset(const Timestamps& timestamps);
    void stamp(const Timestamps& timestamps, uint32_t index);

private:
    friend class Fence;

    const Device& device_;
    VkCommandBuffer_T* buffer_ = nullptr;
    const Pipeline* bound_ = nullptr;
};

/// Submits work and learns when it has finished.
class Fence : Pinned {
public:
    explicit Fence(const Device& device);
    ~Fence();

    /// The previous submission must have been waited for.
    void submit(std::span<const Commands* const> work);
    /// Throws if the device was lost or takes longer than `limit`.
    void wait(std::chrono::nanoseconds limit);

private:
    const Device& device_;
    VkFence_T* fence_ = nullptr;
};

}  // namespace vkserve::vk
