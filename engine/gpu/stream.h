#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "engine/gpu/hazards.h"
#include "engine/gpu/pipelines.h"
#include "vk/buffer.h"
#include "vk/commands.h"

namespace vkserve::gpu {

/// The ordered queue of transfers and recorded work behind ops::Executor. What is queued between two flushes is one
/// *batch*, with its own staging memory; one batch is being filled while up to two run.
class Stream {
public:
    static constexpr uint64_t kStagingBytes = uint64_t{16} << 20;  // the most that one stage_write() takes

    Stream(const vk::Device& device, Pipelines& pipelines);
    ~Stream();

    /// Returns memory for the caller to fill, before the next call of any method, with the new content of `to`.
    std::span<std::byte> stage_write(ops::Region to);
    void write(ops::Region to, std::span<const std::byte> from);
    void read(ops::Region from, std::span<std::byte> to);
    /// `commands` must begin with a barrier. They are kept alive until they have run.
    void run(std::shared_ptr<const vk::Commands> commands);

    /// Once either of these has thrown, both always do, and no pending read is ever delivered.
    uint64_t flush();
    void wait(uint64_t ticket);
    [[nodiscard]] bool failed() const { return failure_ != nullptr; }

private:
    struct PendingRead {
        uint64_t offset;  // in the staging memory
        std::span<std::byte> to;
    };

    struct Batch {
        explicit Batch(const vk::Device& device);

        vk::Buffer staging;
        vk::Fence fence;
        uint64_t staged = 0;               // bytes in use
        std::deque<vk::Commands> copiers;  // reused from round to round
        size_t copiers_used = 0;
        std::vector<const vk::Commands*> work;
        std::vector<std::shared_ptr<const vk::Commands>> kept;
        std::vector<PendingRead> reads;
    };

    Batch& batch_of(uint64_t ticket) { return batches_[ticket % batches_.size()]; }
    Batch& filling() { return batch_of(submitted_ + 1); }
    uint64_t reserve_staging(uint64_t bytes);
    void copy(uint64_t from, uint64_t to, uint64_t bytes);
    void end_copies();
    void retire_oldest();
    void guarded(const std::function<void()>& action);

    const vk::Device& device_;
    std::chrono::milliseconds wait_limit_;
    const vk::Pipeline& copy_pipeline_;
    std::array<Batch, 3> batches_;
    vk::Commands* copier_ = nullptr;  // being recorded
    HazardTracker copy_hazards_;
    uint64_t submitted_ = 0;  // the latest tickets
    uint64_t retired_ = 0;
    std::exception_ptr failure_;
};

}  // namespace vkserve::gpu
