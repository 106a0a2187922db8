#include "vk/commands.h"

#include <algorithm>

#include "vk/calls.h"
#include "vk/error.h"

namespace vkserve::vk {
namespace {

void after_shader_writes(VkCommandBuffer buffer, VkPipelineStageFlags stage, VkAccessFlags access) {
    const VkMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                  .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                                  .dstAccessMask = access};
    vkCmdPipelineBarrier(buffer, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, stage, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

struct PushConstants {
    std::array<std::byte, kArgumentBytes> arguments{};
    Grid first_workgroup{};
    uint32_t workgroups_x = 0;
};
static_assert(sizeof(PushConstants) == kPushBytes);

/// The largest box that starts at the range's first workgroup and holds only the next ones.
GridSlice leading_box(Grid grid, WorkgroupRange range) {
    GridSlice box{};
    uint64_t stride = 1;  // workgroups in one step along the axis
    bool whole = true;    // the box spans all earlier axes
    for (size_t axis = 0; axis < grid.size(); stride *= grid[axis++]) {
        box.first[axis] = static_cast<uint32_t>(range.first / stride % grid[axis]);
        const uint64_t steps = std::min<uint64_t>(range.count / stride, grid[axis] - box.first[axis]);
        box.size[axis] = whole ? static_cast<uint32_t>(steps) : 1;
        whole = whole && box.size[axis] == grid[axis];
    }
    return box;
}

}  // namespace

std::vector<GridSlice> slices_of(Grid grid, WorkgroupRange range, Grid limit) {
    std::vector<GridSlice> slices;
    while (range.count > 0) {
        slices.push_back(leading_box(grid, range));
        const uint64_t taken = workgroups_in(slices.back().size);
        range = {range.first + taken, range.count - taken};
    }
    for (size_t i = 0; i < slices.size(); ++i) {
        for (size_t axis = 0; axis < grid.size(); ++axis) {
            if (slices[i].size[axis] <= limit[axis]) continue;
            GridSlice rest = slices[i];
            rest.first[axis] += limit[axis];
            rest.size[axis] -= limit[axis];
            slices[i].size[axis] = limit[axis];
            slices.push_back(rest);
        }
    }
    return slices;
}

Timestamps::Timestamps(const Device& device, uint32_t count) : device_(device), count_(count) {
    if (device.snapshot().timestamp_seconds == 0) throw Error(device.snapshot().product + " cannot time kernels");
    const VkQueryPoolCreateInfo info{
        .sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = count};
    pool_ = create_object(vkCreateQueryPool, device.handle(), info, "creating timestamps");
}

Timestamps::~Timestamps() { vkDestroyQueryPool(device_.handle(), pool_, nullptr); }

std::vector<double> Timestamps::intervals() const {
    std::vector<uint64_t> ticks(count_);
    check(vkGetQueryPoolResults(device_.handle(), pool_, 0, count_, ticks.size() * sizeof(uint64_t), ticks.data(),
                                sizeof(uint64_t), VK_QUERY_RESULT_64_BIT),
          "reading timestamps");
    std::vector<double> seconds;
    for (uint32_t i = 1; i < count_; ++i) {
        const uint64_t passed = ticks[i] - std::min(ticks[i], ticks[i - 1]);  // 0 where a narrow counter wrapped
        seconds.push_back(static_cast<double>(passed) * device_.snapshot().timestamp_seconds);
    }
    return seconds;
}

Commands::Commands(const Device& device) : device_(device) {
    const VkCommandBufferAllocateInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                           .commandPool = device.command_pool(),
                                           .commandBufferCount = 1};
    check(vkAllocateCommandBuffers(device.handle(), &info, &buffer_), "allocating a command buffer");
}

Commands::~Commands() { vkFreeCommandBuffers(device_.handle(), device_.command_pool(), 1, &buffer_); }

void Commands::begin() {
    const VkCommandBufferBeginInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                        .flags = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT};
    check(vkBeginCommandBuffer(buffer_, &info), "recording commands");
    bound_ = nullptr;
}

void Commands::end() { check(vkEndCommandBuffer(buffer_), "recording commands"); }

void Commands::dispatch(const Pipeline& pipeline, std::span<const std::byte> arguments, Grid grid,
                        WorkgroupRange range) {
    PushConstants constants{.workgroups_x = grid[0]};
    if (arguments.size() > kArgumentBytes) throw Error("a kernel has too many arguments");
    std::ranges::copy(arguments, constants.arguments.begin());
    if (bound_ != &pipeline) vkCmdBindPipeline(buffer_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.handle());
    bound_ = &pipeline;
    for (const GridSlice& slice : slices_of(grid, range, device_.snapshot().limits.groups)) {
        constants.first_workgroup = slice.first;
        vkCmdPushConstants(buffer_, device_.pipeline_layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0, kPushBytes, &constants);
        vkCmdDispatch(buffer_, slice.size[0], slice.size[1], slice.size[2]);
    }
}

void Commands::barrier() {
    after_shader_writes(buffer_, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                        VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT);
}

void Commands::host_barrier() { after_shader_writes(buffer_, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT); }

void Commands::reset(const Timestamps& timestamps) {
    vkCmdResetQueryPool(buffer_, timestamps.pool_, 0, timestamps.count_);
}

void Commands::stamp(const Timestamps& timestamps, uint32_t index) {
    vkCmdWriteTimestamp(buffer_, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps.pool_, index);
}

Fence::Fence(const Device& device) : device_(device) {
    const VkFenceCreateInfo info{.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    fence_ = create_object(vkCreateFence, device.handle(), info, "creating a fence");
}

Fence::~Fence() { vkDestroyFence(device_.handle(), fence_, nullptr); }

void Fence::submit(std::span<const Commands* const> work) {
    device_.instance().check_validation();  // what is known to be invalid is not run
    std::vector<VkCommandBuffer> buffers;
    buffers.reserve(work.size());
    for (const Commands* commands : work) buffers.push_back(commands->buffer_);
    const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                            .commandBufferCount = static_cast<uint32_t>(buffers.size()),
                            .pCommandBuffers = buffers.data()};
    check(vkResetFences(device_.handle(), 1, &fence_), "submitting work");
    check(vkQueueSubmit(device_.queue(), 1, &info, fence_), "submitting work");
}

void Fence::wait(std::chrono::nanoseconds limit) {
    check(vkWaitForFences(device_.handle(), 1, &fence_, VK_TRUE, limit.count()), "waiting for the device");
    // Version 1.4.341 of the layer crashes if a command buffer is freed before its own thread has let go of it.
    if (device_.instance().gpu_assisted()) check(vkQueueWaitIdle(device_.queue()), "waiting for the validation layer");
    device_.instance().check_validation();
}

}  // namespace vkserve::vk
