#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <new>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/gpu/arenas.h"
#include "engine/gpu/ladder.h"
#include "engine/gpu/lowering.h"
#include "engine/gpu/pipelines.h"
#include "engine/gpu/stream.h"
#include "engine/ops/executor.h"

namespace vkserve::gpu {

/// Runs ops on one Vulkan device. It starts with the baseline kernels alone; see Verdicts.
class Executor final : public ops::Executor {
public:
    Executor(std::string name, std::shared_ptr<const vk::Instance> instance, vk::Snapshot snapshot);
    /// Leaves a device that may have failed as it is, since closing one can hang.
    void operator delete(Executor* executor, std::destroying_delete_t);

    [[nodiscard]] std::string name() const override { return name_; }
    [[nodiscard]] uint64_t free_bytes() const override { return arenas_.free_bytes(); }
    [[nodiscard]] uint64_t largest_region() const override { return arenas_.largest_region(); }
    ops::Region allocate(uint64_t bytes) override { return arenas_.allocate(bytes); }
    ops::Matrix load(const Format& format, uint32_t rows, uint32_t columns, std::span<const std::byte> data) override;
    ops::Matrix load_into(ops::Region room, const Format& format, uint32_t rows, uint32_t columns,
                          std::span<const std::byte> data) override;
    void prepare(const std::vector<ops::Op>& largest) override;
    void save_kernels() override { pipelines_.save(); }
    std::shared_ptr<ops::Program> compile(std::vector<ops::Op> ops) override;
    void write(ops::Region to, std::span<const std::byte> from) override { stream_.write(to, from); }
    void run(const std::shared_ptr<ops::Program>& program) override;
    void expect(ops::Depths depths) override { depths_ = depths; }
    void read(ops::Region from, std::span<std::byte> to) override { stream_.read(from, to); }
    Ticket flush() override { return stream_.flush(); }
    void wait(Ticket ticket) override { stream_.wait(ticket); }
    void start_profile() override { profile_.emplace(); }
    std::vector<ops::KernelTime> stop_profile() override;

    [[nodiscard]] const vk::Snapshot& snapshot() const { return device_.snapshot(); }
    [[nodiscard]] const Ladder& ladder() const { return ladder_; }
    [[nodiscard]] Pipelines& pipelines() { return pipelines_; }
    [[nodiscard]] size_t pipeline_count() const { return pipelines_.size(); }
    /// These two apply to what is compiled afterwards.
    void set_ladder(Ladder ladder) { ladder_ = std::move(ladder); }
    void set_tuning(const Tuning& tuning) { tuning_ = tuning; }

    /// Paces all later work. The openings of one card share a governor.
    void govern(std::shared_ptr<thermal::Governor> governor) { stream_.govern(std::move(governor)); }
    /// load() calls `release` with each piece of its data that it has finished with.
    using Release = std::function<void(std::span<const std::byte>)>;
    void set_release(Release release) { release_ = std::move(release); }

    /// The steps of compile(), for callers that bring their own launches or build many variants at once.
    std::vector<Stage> lower(std::span<const ops::Op> ops);
    void build(std::span<const Stage> stages) { pipelines_.build(stages); }
    std::shared_ptr<Program> record(std::vector<Stage> stages);

    /// For the self-test. Releasing waits for the device, and ends the life of regions and programs newer than the
    /// mark.
    struct MemoryMark {
        Arenas::Mark arenas;
        ops::Region scratch;
    };
    [[nodiscard]] MemoryMark mark_memory() const { return {arenas_.mark(), scratch_}; }
    void release_memory(const MemoryMark& mark);
    [[nodiscard]] ops::Region scratch() const { return scratch_; }

private:
    enum class Upload : uint8_t {
        kOnce,    // into new memory, which no queued work can touch; the data is not needed again
        kQueued,  // in order with the work, into memory that it may still use
    };

    uint64_t codebook_of(const Format& format);
    float upload(const ops::Matrix& matrix, std::span<const std::byte> data, Upload how);
    std::vector<ops::KernelUse> uses_of(std::span<const ops::Op> ops);
    void run_timed(std::span<const Launch> launches);

    std::string name_;
    vk::Device device_;
    Arenas arenas_;
    Pipelines pipelines_;
    Stream stream_;
    Ladder ladder_;
    Tuning tuning_;
    Release release_ = [](std::span<const std::byte>) {};
    ops::Region scratch_;
    std::map<const Format*, uint64_t> codebooks_;                    // addresses
    std::deque<std::vector<ops::Region>> shards_;                    // of each matrix that has any
    ops::Depths depths_;                                             // of the next run
    std::optional<std::map<std::string, ops::KernelTime>> profile_;  // by name
};

/// As open_device(), with access to the rest of the class. A baseline that fails is only listed as rejected.
std::unique_ptr<Executor> open_executor(const std::string& name, const std::string& profile,
                                        bool deterministic = false);

}  // namespace vkserve::gpu
