#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/gpu/hazards.h"
#include "engine/gpu/pipelines.h"
#include "engine/gpu/program.h"
#include "engine/gpu/tally.h"
#include "vk/buffer.h"
#include "vk/commands.h"

namespace vkserve::thermal {
class Governor;
}

namespace vkserve::gpu {

/// The ordered queue of transfers and recorded work behind ops::Executor. What is queued between two flushes is one
/// *batch*, with its own staging memory; one batch is being filled while up to two run.
///
/// A batch is one submission if the Pacer allows that, and otherwise several. At most two submissions are in flight,
/// and flush() and wait() send the next ones.
///
/// Under a governor, work is submitted only when it is waited for, one submission at a time. So the host sees each
/// start and end, and no result is held up by the pause that comes after it.
class Stream {
public:
    // Of a batch, where one allocation can be as large.
    static constexpr uint64_t kStagingBytes = uint64_t{16} << 20;
    static constexpr uint64_t kSharedStagingBytes = uint64_t{4} << 20;  // where it comes out of the model's own memory

    Stream(const std::string& name, const vk::Device& device, Pipelines& pipelines);
    ~Stream();

    /// Applies to all that has not been flushed.
    void govern(std::shared_ptr<thermal::Governor> governor);

    [[nodiscard]] const Tally& tally() const { return tally_; }
    /// The most that one stage_write() takes.
    [[nodiscard]] uint64_t staging_bytes() const { return staging_bytes_; }
    /// Returns memory for the caller to fill, before the next call of any method, with the new content of `to`.
    std::span<std::byte> stage_write(ops::Region to);
    void write(ops::Region to, std::span<const std::byte> from);
    void read(ops::Region from, std::span<std::byte> to);
    /// The program is kept alive until it has run.
    void run(std::shared_ptr<const Program> program, ops::Depths depths);

    /// Once either of these has thrown, both always do, and no pending read is ever delivered.
    uint64_t flush();
    void wait(uint64_t ticket);
    /// Whether this stream, or another of the process, has failed since this one began. A driver's reset takes every
    /// opening of a card, and at times other cards too.
    [[nodiscard]] bool may_have_failed() const;

private:
    using Clock = std::chrono::steady_clock;

    struct PendingRead {
        uint64_t offset;  // in the staging memory
        std::span<std::byte> to;
    };

    struct Item {
        const vk::Commands* commands;
        std::shared_ptr<const Program> program;  // none for copies
        ops::Depths depths;
    };

    struct Batch {
        Batch(const vk::Device& device, uint64_t bytes);

        vk::Buffer staging;
        uint64_t staged = 0;               // bytes in use
        std::deque<vk::Commands> copiers;  // reused from round to round
        size_t copiers_used = 0;
        std::vector<Item> work;
        std::vector<PendingRead> reads;
    };

    struct Submission {
        explicit Submission(const vk::Device& device) : fence(device), segment(device), report(device) {}

        vk::Fence fence;
        vk::Commands segment;  // its part of a program that is cut
        vk::Commands report;   // of the tally, unless it ends its batch, whose last copies do that
        std::vector<const vk::Commands*> commands;
        uint32_t tally = 0;  // what it must report
        Load load;
        bool mid_launch = false;
        bool ends_batch = false;
        Clock::time_point submitted;
        Clock::duration submitting{};  // a driver may do the work within that call
    };

    Batch& batch_of(uint64_t ticket) { return batches_[ticket % batches_.size()]; }
    Batch& filling() { return batch_of(flushed_ + 1); }
    Submission& submission_of(uint64_t serial) { return submissions_[serial % submissions_.size()]; }
    uint64_t reserve_staging(uint64_t bytes);
    vk::Commands& copier();
    void copy(uint64_t from, uint64_t to, uint64_t bytes);
    void end_copies();
    void submit_pending();
    Submission& assemble_next();
    bool take(const Item& item, Submission& submission);
    void add_report(const Batch& batch, uint64_t serial);
    void submit(Submission& submission);
    void finish_next();
    Timing wait_for_oldest();
    Timing run_governed();
    void retire(Batch& batch);
    void guarded(const std::function<void()>& action);

    const vk::Device& device_;
    std::chrono::milliseconds wait_limit_;
    const vk::Pipeline& copy_pipeline_;
    Tally tally_;
    ops::KernelUse copy_use_;  // these two kernels belong to no op
    ops::KernelUse tally_use_;
    uint64_t staging_bytes_;
    std::array<Batch, 3> batches_;
    std::array<Submission, 2> submissions_;
    Pacer pacer_;
    std::shared_ptr<thermal::Governor> governor_;  // usually none
    vk::Commands* copier_ = nullptr;               // being recorded
    HazardTracker copy_hazards_;
    uint64_t flushed_ = 0;  // the latest tickets
    uint64_t sent_ = 0;     // submitted to its end
    uint64_t retired_ = 0;
    size_t next_item_ = 0;  // where submitting goes on, in the batch after `sent_`
    Cursor next_launch_;
    uint64_t submitted_ = 0;  // the latest serial numbers of submissions
    uint64_t finished_ = 0;
    uint32_t buffers_submitted_ = 0;  // wraps, as the tally does
    Clock::time_point busy_until_;    // the latest end of a submission that the host saw happen
    std::exception_ptr failure_;
    uint32_t earlier_failures_;  // of the process
};

}  // namespace vkserve::gpu
