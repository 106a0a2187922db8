#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "engine/runtime/lane.h"
#include "engine/runtime/stage.h"

namespace vkserve::runtime {

/// Passes steps through stages, whose parts make up one model in order. An executor works through its queue in order,
/// so steps in flight can share all their buffers on the device.
///
/// One stage is driven by the caller, and then nothing here waits. Of several, each has a thread, so they work at the
/// same time, and the residual stream passes between them through the host.
class Pipeline {
public:
    /// Queues more on the last stage's executor, such as reads.
    using Finish = std::function<void()>;
    /// Returns once some work is done, or throws what went wrong with it.
    using Wait = std::function<void()>;

    Pipeline(std::vector<std::unique_ptr<Stage>> stages, uint32_t slots);

    /// Their executors may be used only while no work is under way, and the last one's also within a Finish.
    [[nodiscard]] const std::vector<std::unique_ptr<Stage>>& stages() const { return stages_; }
    [[nodiscard]] Stage& last() const { return *stages_.back(); }

    /// Starts a step, given as its micro-batches. The step before the previous one must have been waited for.
    Wait start(std::vector<PackedStep> pieces, const Finish& finish);

    /// Adds to the latest step.
    Wait resume(const Finish& finish);

private:
    Lane::Done pass_through(const std::shared_ptr<const PackedStep>& piece, std::span<std::byte> residual,
                            const Finish& finish);
    void finish_step(const Finish& finish);

    // Each of these outlives the ones below it.
    std::array<std::vector<float>, 2> residuals_;  // of the two steps in flight, between stages
    std::vector<Token> latest_;                    // the last stage's Workspace::latest, once `latest_step_` is done
    Lane::Done latest_step_;
    uint64_t steps_ = 0;
    std::vector<std::unique_ptr<Stage>> stages_;
    std::deque<Lane> lanes_;  // one for each stage, or none
};

}  // namespace vkserve::runtime
