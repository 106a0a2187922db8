#include "engine/gpu/stream.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <exception>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/integers.h"
#include "engine/gpu/kernels.h"
#include "engine/gpu/settings.h"
#include "engine/thermal/governor.h"

namespace vkserve::gpu {
namespace {

// Staging memory begins with room for reports of the tally: from the batch's last submission, and from two earlier
// ones.
constexpr uint64_t kHeaderBytes = 128;
constexpr uint64_t kLastReport = 0;

uint64_t earlier_report(uint64_t serial) { return (1 + serial % 2) * sizeof(uint32_t); }

constexpr uint64_t kWorkgroupsPerCore = 4;            // about as many as run at once
constexpr std::chrono::milliseconds kLongestPoll{1};  // a wait that took longer ended when the work did

constinit std::atomic<uint32_t> stream_failures = 0;

Stage copy_stage(uint64_t from, uint64_t to, uint64_t bytes) {
    const auto words = static_cast<uint32_t>(bytes / 4);
    const uint32_t groups = std::clamp(ceil_div(words, 4 * kernels::kBaselineThreads), 1U, 1024U);
    return {{launch<kernels::Copy>({}, {from, to, words}, {groups, 1, 1})}, {{from, bytes}}, {{to, bytes}}};
}

uint64_t staging_bytes_on(const vk::Snapshot& device) {
    const uint64_t wanted = vk::shares_host_memory(device) ? Stream::kSharedStagingBytes : Stream::kStagingBytes;
    return std::min(wanted, device.limits.allocation_bytes / 64 * 64 - kHeaderBytes);
}

}  // namespace

Stream::Batch::Batch(const vk::Device& device, uint64_t bytes)
    : staging(device, kHeaderBytes + bytes, vk::MemoryUse::kStaging) {
    std::ranges::fill(staging.mapped().first(kHeaderBytes), std::byte{0});
}

Stream::Stream(const std::string& name, const vk::Device& device, Pipelines& pipelines)
    : device_(device),
      wait_limit_(wait_limit(device.snapshot())),
      copy_pipeline_(pipelines.built(copy_stage(0, 0, 0).launches.front())),
      tally_(device, pipelines),
      copy_use_{name, {"COPY", "u32"}, kernel_name(copy_stage(0, 0, 0).launches.front().pipeline)},
      tally_use_{name, {"TALLY", "u32"}, kernel_name(Tally::pipeline_key())},
      staging_bytes_(staging_bytes_on(device.snapshot())),
      batches_{Batch(device, staging_bytes_), Batch(device, staging_bytes_), Batch(device, staging_bytes_)},
      submissions_{Submission(device), Submission(device)},
      pacer_(submission_aim_seconds(), kWorkgroupsPerCore * device.snapshot().cores),
      earlier_failures_(stream_failures) {
    write(tally_.counter(), std::array<std::byte, sizeof(uint32_t)>{});
    copier().barrier();
}

Stream::~Stream() {
    // Memory must outlive the work that uses it. Pending reads are dropped, as their targets may be gone.
    for (uint64_t serial = finished_ + 1; serial <= submitted_; ++serial) {
        try {
            submission_of(serial).fence.wait(wait_limit_);
        } catch (const std::exception& error) {
            spdlog::debug("closing {}: {}", device_.snapshot().product, error.what());
        }
    }
}

void Stream::govern(std::shared_ptr<thermal::Governor> governor) {
    wait(flushed_);
    governor_ = std::move(governor);
    pacer_.limit_aim(thermal::Governor::kSubmissionSeconds);
}

std::span<std::byte> Stream::stage_write(ops::Region to) {
    const uint64_t offset = reserve_staging(to.bytes);
    copy(filling().staging.address() + offset, to.address, to.bytes);
    return filling().staging.mapped().subspan(offset, to.bytes);
}

void Stream::write(ops::Region to, std::span<const std::byte> from) {
    for (uint64_t done = 0; done < from.size(); done += staging_bytes_) {
        const uint64_t bytes = std::min(staging_bytes_, from.size() - done);
        std::memcpy(stage_write(to.slice(done, bytes)).data(), from.data() + done, bytes);
    }
}

void Stream::read(ops::Region from, std::span<std::byte> to) {
    for (uint64_t done = 0; done < to.size(); done += staging_bytes_) {
        const uint64_t bytes = std::min(staging_bytes_, to.size() - done);
        const uint64_t offset = reserve_staging(bytes);
        copy(from.address + done, filling().staging.address() + offset, bytes);
        filling().reads.push_back({offset, to.subspan(done, bytes)});
    }
}

void Stream::run(std::shared_ptr<const Program> program, ops::Depths depths) {
    if (program->launches().empty()) return;
    if (copier_ != nullptr) {
        tally_.record(*copier_);
        end_copies();
    }
    const vk::Commands* whole = &program->whole();
    filling().work.push_back({whole, std::move(program), depths});
}

uint64_t Stream::flush() {
    guarded([&] {
        tally_.record(copier(), filling().staging.address() + kLastReport);
        copier_->host_barrier();
        end_copies();
        ++flushed_;
        submit_pending();
        while (flushed_ - retired_ == batches_.size()) finish_next();
    });
    return flushed_;
}

void Stream::wait(uint64_t ticket) {
    guarded([&] {
        while (retired_ < std::min(ticket, flushed_)) finish_next();
    });
}

bool Stream::may_have_failed() const { return stream_failures != earlier_failures_; }

void Stream::guarded(const std::function<void()>& action) {
    if (failure_) std::rethrow_exception(failure_);
    try {
        action();
    } catch (const std::exception&) {
        failure_ = std::current_exception();
        ++stream_failures;
        throw;
    }
}

uint64_t Stream::reserve_staging(uint64_t bytes) {
    if (bytes > staging_bytes_) fail("a transfer of {} bytes is past the limit of {}", bytes, staging_bytes_);
    if (filling().staged + bytes > staging_bytes_) flush();
    return kHeaderBytes + std::exchange(filling().staged, filling().staged + round_up(bytes, 64));
}

vk::Commands& Stream::copier() {
    if (copier_ != nullptr) return *copier_;
    Batch& batch = filling();
    if (batch.copiers_used == batch.copiers.size()) batch.copiers.emplace_back(device_);
    copier_ = &batch.copiers[batch.copiers_used++];
    copier_->begin();
    copier_->barrier();
    copy_hazards_ = {};
    return *copier_;
}

void Stream::copy(uint64_t from, uint64_t to, uint64_t bytes) {
    const Stage stage = copy_stage(from, to, bytes);
    vk::Commands& commands = copier();
    if (copy_hazards_.needs_barrier(stage)) commands.barrier();
    const Launch& only = stage.launches.front();
    commands.dispatch(copy_pipeline_, only.arguments(), only.grid);
    ops::coverage::count({&copy_use_, 1});
}

void Stream::end_copies() {
    copier_->end();
    filling().work.push_back({.commands = std::exchange(copier_, nullptr)});
}

void Stream::submit_pending() {
    if (governor_) return;
    while (sent_ < flushed_ && submitted_ - finished_ < submissions_.size()) submit(assemble_next());
}

Stream::Submission& Stream::assemble_next() {
    const Batch& batch = batch_of(sent_ + 1);
    Submission& submission = submission_of(submitted_ + 1);
    submission.commands.clear();
    submission.load = {};
    while (next_item_ < batch.work.size() && take(batch.work[next_item_], submission)) ++next_item_;
    submission.mid_launch = next_launch_.workgroup > 0;
    submission.ends_batch = next_item_ == batch.work.size();
    if (submission.ends_batch) {
        next_item_ = 0;
        ++sent_;
    } else {
        add_report(batch, submitted_ + 1);
    }
    buffers_submitted_ += submission.commands.size();
    submission.tally = buffers_submitted_;
    return submission;
}

void Stream::submit(Submission& submission) {
    submission.submitted = Clock::now();
    submission.fence.submit(submission.commands);
    submission.submitting = Clock::now() - submission.submitted;
    ++submitted_;
    ops::coverage::count({&tally_use_, 1}, submission.commands.size());
}

// Adds as much of the item as there is time for, and returns whether that was all that is left of it.
bool Stream::take(const Item& item, Submission& submission) {
    Load with_item = submission.load;
    if (item.program) with_item.add(item.program->load(), item.depths);
    if (!item.program || (next_launch_ == Cursor{} && pacer_.allows(with_item))) {
        submission.commands.push_back(item.commands);
        submission.load = std::move(with_item);
        return true;
    }
    if (!submission.load.empty()) return false;

    Segment segment = pacer_.cut(item.program->launches(), next_launch_, item.depths);
    item.program->record(submission.segment, next_launch_, segment.end);
    submission.commands.push_back(&submission.segment);
    submission.load = std::move(segment.load);
    const bool ends = segment.end == item.program->end();
    next_launch_ = ends ? Cursor{} : segment.end;
    return ends;
}

void Stream::add_report(const Batch& batch, uint64_t serial) {
    Submission& submission = submission_of(serial);
    submission.report.begin();
    submission.report.barrier();
    tally_.record(submission.report, batch.staging.address() + earlier_report(serial));
    submission.report.host_barrier();
    submission.report.end();
    submission.commands.push_back(&submission.report);
}

void Stream::finish_next() {
    const Timing timing = governor_ ? run_governed() : wait_for_oldest();
    const Submission& submission = submission_of(++finished_);
    Batch& batch = batch_of(retired_ + 1);
    const uint64_t report = submission.ends_batch ? kLastReport : earlier_report(finished_);
    if (std::memcmp(&batch.staging.mapped()[report], &submission.tally, sizeof submission.tally) != 0) {
        fail("{} reported work as done that it did not do", device_.snapshot().product);
    }
    pacer_.learn(submission.load, timing, submission.mid_launch);
    if (submission.ends_batch) retire(batch);
    submit_pending();
}

Timing Stream::wait_for_oldest() {
    Submission& submission = submission_of(finished_ + 1);
    const Clock::time_point waiting_since = Clock::now();
    submission.fence.wait(wait_limit_);
    const Clock::time_point now = Clock::now();

    // It started when the one before it ended, but the host knows when that was only if it kept up with both.
    const std::chrono::duration<double> least = std::max(now - waiting_since, submission.submitting);
    const bool kept_up = now - waiting_since > kLongestPoll;
    const std::chrono::duration<double> most =
        now - (kept_up ? std::max(submission.submitted, busy_until_) : submission.submitted);
    if (kept_up) busy_until_ = now;
    return {least.count(), most.count()};
}

// The pause comes before the submission, so it counts towards neither the timing nor the wait limit.
Timing Stream::run_governed() {
    Submission& submission = assemble_next();
    const double seconds = governor_->take_turn([&] {
        submit(submission);
        submission.fence.wait(wait_limit_);
    });
    return {seconds, seconds};
}

void Stream::retire(Batch& batch) {
    const std::span<const std::byte> staging = batch.staging.mapped();
    for (const PendingRead& read : batch.reads) std::memcpy(read.to.data(), &staging[read.offset], read.to.size());
    batch.staged = 0;
    batch.copiers_used = 0;
    batch.work.clear();
    batch.reads.clear();
    ++retired_;
}

}  // namespace vkserve::gpu
