#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <span>

#include "engine/models/forward.h"
#include "engine/models/model.h"
#include "engine/ops/executor.h"
#include "engine/runtime/packed_step.h"
#include "engine/runtime/plan.h"
#include "engine/selftest/result_checker.h"

namespace vkserve::runtime {

/// A part of a model on one executor, with its cache, its buffers and the programs of the latest step shapes.
class Stage {
public:
    static constexpr size_t kMaxPrograms = 256;
    /// Of those, for steps with prompts. Their shapes are countless and seldom recur, so more would only take memory.
    static constexpr size_t kMaxPromptPrograms = 32;

    /// Loads the weights and allocates everything else.
    Stage(std::shared_ptr<const models::Model> model, std::shared_ptr<ops::Executor> executor, const Site& site,
          const Runner::Limits& limits, bool fused_attention, ops::CacheTypes cache_types = {});

    [[nodiscard]] const models::Model& model() const { return *model_; }
    [[nodiscard]] const models::Hyperparameters& hyper() const { return model_->hyper; }
    [[nodiscard]] ops::Executor& executor() const { return *executor_; }
    [[nodiscard]] const std::shared_ptr<ops::Executor>& shared_executor() const { return executor_; }
    [[nodiscard]] const models::Workspace& workspace() const { return part_.workspace; }

    [[nodiscard]] std::vector<ops::Op> ops_for(const models::StepShape& shape) const;

    /// Builds the kernels for this shape and for all smaller ones of its kind.
    void prepare(const models::StepShape& largest);

    /// Compiles a shape unless it is cached, dropping the least recently used one if need be.
    const std::shared_ptr<ops::Program>& program(const models::StepShape& shape);

    /// From now on, run() compares each op with the reference, on this many threads, and fails if one diverges.
    void check_results(const Part& part, uint32_t threads);

    /// Queues the step's inputs and ops on the executor.
    void run(const PackedStep& step);

    /// These queue the transfer of what passes from one stage to the next: the residual stream of some rows, and then
    /// their layer inputs.
    void receive(std::span<const std::byte> rows);
    void hand_on(std::span<std::byte> rows);

    /// Queues the second half of the step that run() had last. `masks` fill the start of Workspace::masks.
    void run_draws(models::StepShape shape, std::span<const uint32_t> masks);

private:
    struct CachedProgram {
        std::shared_ptr<ops::Program> program;
        uint64_t last_use = 0;
    };

    [[nodiscard]] size_t residual_bytes_of(std::span<const std::byte> rows) const;
    void make_room_for(const models::StepShape& shape);
    void write_images(const PackedStep& step);
    void write_and_run(ops::Region to, std::span<const std::byte> from, const models::StepShape& shape,
                       ops::Depths depths);

    // Each of these outlives the ones below it.
    std::shared_ptr<const models::Model> model_;
    std::deque<models::Bytes> made_weights_;   // that no file has, and that are read on the host
    std::shared_ptr<ops::Executor> executor_;  // a draft model's stage may have it too
    models::LoadedPart part_;
    ops::Region inputs_;
    std::map<models::StepShape, CachedProgram> programs_;
    uint64_t uses_ = 0;
    std::unique_ptr<selftest::ResultChecker> checker_;
};

}  // namespace vkserve::runtime
