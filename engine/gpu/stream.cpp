#include "engine/gpu/stream.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/integers.h"
#include "engine/gpu/kernels.h"
#include "engine/gpu/opening.h"

namespace vkserve::gpu {
namespace {

// Staging memory begins with the batch's ticket and room for its echo, which the batch's last copy writes.
// Some drivers drop work that ran too long and still signal its fence.
constexpr uint64_t kEchoOffset = 64;
constexpr uint64_t kHeaderBytes = 128;

Stage copy_stage(uint64_t from, uint64_t to, uint64_t bytes) {
    const auto words = static_cast<uint32_t>(bytes / 4);
    const uint32_t groups = std::clamp(ceil_div(words, 4 * kernels::kBaselineThreads), 1U, 1024U);
    return {{launch<kernels::Copy>({}, {from, to, words}, {groups, 1, 1})}, {{from, bytes}}, {{to, bytes}}};
}

const vk::Pipeline& build_copy_pipeline(Pipelines& pipelines) {
    const Stage stage = copy_stage(0, 0, 0);
    pipelines.build({&stage, 1});
    return pipelines.at(stage.launches.front().pipeline);
}

}  // namespace

Stream::Batch::Batch(const vk::Device& device)
    : staging(device, kHeaderBytes + kStagingBytes, vk::MemoryUse::kStaging), fence(device) {}

Stream::Stream(const vk::Device& device, Pipelines& pipelines)
    : device_(device),
      wait_limit_(wait_limit(device.snapshot())),
      copy_pipeline_(build_copy_pipeline(pipelines)),
      batches_{Batch(device), Batch(device), Batch(device)} {}

Stream::~Stream() {
    // Memory must outlive the work that uses it. Pending reads are dropped, as their targets may be gone.
    for (uint64_t ticket = retired_ + 1; ticket <= submitted_; ++ticket) {
        try {
            batch_of(ticket).fence.wait(wait_limit_);
        } catch (const std::exception& error) {
            spdlog::debug("closing {}: {}", device_.snapshot().product, error.what());
        }
    }
}

std::span<std::byte> Stream::stage_write(ops::Region to) {
    const uint64_t offset = reserve_staging(to.bytes);
    copy(filling().staging.address() + offset, to.address, to.bytes);
    return filling().staging.mapped().subspan(offset, to.bytes);
}

void Stream::write(ops::Region to, std::span<const std::byte> from) {
    for (uint64_t done = 0; done < from.size(); done += kStagingBytes) {
        const uint64_t bytes = std::min(kStagingBytes, from.size() - done);
        std::memcpy(stage_write(to.slice(done, bytes)).data(), from.data() + done, bytes);
    }
}

void Stream::read(ops::Region from, std::span<std::byte> to) {
    for (uint64_t done = 0; done < to.size(); done += kStagingBytes) {
        const uint64_t bytes = std::min(kStagingBytes, to.size() - done);
        const uint64_t offset = reserve_staging(bytes);
        copy(from.address + done, filling().staging.address() + offset, bytes);
        filling().reads.push_back({offset, to.subspan(done, bytes)});
    }
}

void Stream::run(std::shared_ptr<const vk::Commands> commands) {
    end_copies();
    filling().work.push_back(commands.get());
    filling().kept.push_back(std::move(commands));
}

uint64_t Stream::flush() {
    guarded([&] {
        Batch& batch = filling();
        const uint64_t ticket = submitted_ + 1;
        std::memcpy(batch.staging.mapped().data(), &ticket, sizeof ticket);
        copy(batch.staging.address(), batch.staging.address() + kEchoOffset, sizeof ticket);
        copier_->host_barrier();
        end_copies();
        if (submitted_ - retired_ == batches_.size() - 1) retire_oldest();
        batch.fence.submit(batch.work);
        submitted_ = ticket;
    });
    return submitted_;
}

void Stream::wait(uint64_t ticket) {
    guarded([&] {
        while (retired_ < std::min(ticket, submitted_)) retire_oldest();
    });
}

void Stream::guarded(const std::function<void()>& action) {
    if (failure_) std::rethrow_exception(failure_);
    try {
        action();
    } catch (const std::exception&) {
        failure_ = std::current_exception();
        throw;
    }
}

uint64_t Stream::reserve_staging(uint64_t bytes) {
    if (bytes > kStagingBytes) fail("a transfer of {} bytes is past the limit of {}", bytes, kStagingBytes);
    if (filling().staged + bytes > kStagingBytes) flush();
    return kHeaderBytes + std::exchange(filling().staged, filling().staged + round_up(bytes, 64));
}

void Stream::copy(uint64_t from, uint64_t to, uint64_t bytes) {
    const Stage stage = copy_stage(from, to, bytes);
    const bool first = copier_ == nullptr;
    if (first) {
        Batch& batch = filling();
        if (batch.copiers_used == batch.copiers.size()) batch.copiers.emplace_back(device_);
        copier_ = &batch.copiers[batch.copiers_used++];
        copier_->begin();
        copy_hazards_ = {};
    }
    if (copy_hazards_.needs_barrier(stage) || first) copier_->barrier();
    const Launch& only = stage.launches.front();
    copier_->dispatch(copy_pipeline_, only.arguments(), only.grid);
}

void Stream::end_copies() {
    if (copier_ == nullptr) return;
    copier_->end();
    filling().work.push_back(std::exchange(copier_, nullptr));
}

void Stream::retire_oldest() {
    const uint64_t ticket = retired_ + 1;
    Batch& batch = batch_of(ticket);
    batch.fence.wait(wait_limit_);
    const std::span<const std::byte> staging = batch.staging.mapped();
    if (std::memcmp(&staging[kEchoOffset], &ticket, sizeof ticket) != 0) {
        fail("{} reported work as done that it did not do", device_.snapshot().product);
    }
    for (const PendingRead& read : batch.reads) std::memcpy(read.to.data(), &staging[read.offset], read.to.size());
    batch.staged = 0;
    batch.copiers_used = 0;
    batch.work.clear();
    batch.kept.clear();
    batch.reads.clear();
    retired_ = ticket;
}

}  // namespace vkserve::gpu
