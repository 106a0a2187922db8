#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/gpu/pacing.h"
#include "engine/gpu/pipelines.h"
#include "engine/gpu/tally.h"
#include "engine/ops/coverage.h"
#include "vk/commands.h"

namespace vkserve::gpu {

/// Launches with the barriers between them. They are recorded once as a whole, to be replayed where that is quick
/// enough, and can be recorded again in segments.
class Program final : public ops::Program {
public:
    /// The pipelines must have been built. If `timed`, each launch runs alone, between timestamps.
    Program(const vk::Device& device, const Pipelines& pipelines, const Tally& tally, std::vector<Stage> stages,
            bool timed = false);

    [[nodiscard]] std::span<const Launch> launches() const { return launches_; }
    [[nodiscard]] const Load& load() const { return load_; }
    [[nodiscard]] Cursor end() const { return {launches_.size(), 0}; }
    /// These commands, as those of a segment, begin with a barrier and end by counting themselves.
    [[nodiscard]] const vk::Commands& whole() const { return whole_; }
    void record(vk::Commands& commands, Cursor from, Cursor to) const;

    /// What a run adds to the coverage.
    [[nodiscard]] std::span<const ops::KernelUse> uses() const { return uses_; }
    void set_uses(std::vector<ops::KernelUse> uses) { uses_ = std::move(uses); }

    /// Each launch's time, which includes one barrier. The program must be timed, and have run.
    [[nodiscard]] std::vector<double> seconds() const { return timestamps_->intervals(); }

private:
    const Pipelines& pipelines_;
    const Tally& tally_;
    std::vector<Launch> launches_;
    std::vector<bool> after_barrier_;  // for each launch
    std::vector<ops::KernelUse> uses_;
    Load load_;
    std::optional<vk::Timestamps> timestamps_;
    vk::Commands whole_;
};

}  // namespace vkserve::gpu
