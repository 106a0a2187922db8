#include "engine/selftest/subject.h"

#include <fmt/ranges.h>
#include <hwy/targets.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "engine/cpu/executor.h"
#include "engine/gpu/executor.h"
#include "engine/gpu/opening.h"
#include "engine/ops/cases/trial.h"
#include "engine/selftest/dispatch.h"

namespace vkserve::selftest {
namespace {

std::vector<std::string> kernel_names(const std::vector<gpu::Stage>& stages) {
    std::vector<std::string> names;
    for (const gpu::Stage& stage : stages) {
        for (const gpu::Launch& launch : stage.launches) {
            const gpu::PipelineKey& key = launch.pipeline;
            std::string name =
                fmt::format("{}{}{} {}", key.shader, key.format.empty() ? "" : " ", key.format, key.constants);
            if (std::ranges::count(names, name) == 0) names.push_back(std::move(name));
        }
    }
    return names;
}

std::string describe_shapes(const std::vector<vk::MatrixShape>& shapes) {
    std::string text;
    for (const auto& [m, n, k] : shapes) text += fmt::format("{}{}x{}x{}", text.empty() ? "" : " ", m, n, k);
    return text.empty() ? "none" : text;
}

struct Rung {
    std::string name;
    gpu::Ladder ladder;
};

/// From the lowest up. A rung that the device lacks equals one below it, and so adds no variant.
std::vector<Rung> rungs_of(const gpu::Ladder& best) {
    // What is left if the kernels for few rows are rejected: the general matrix kernels then take those rows too.
    gpu::Ladder general = best;
    general.one_row = general.tiled_product = general.subgroup_attention = false;
    general.decode_attention.reset();
    return {{"baseline", {.deterministic = best.deterministic}},
            {"delta", {.fast_delta = best.fast_delta, .deterministic = best.deterministic}},
            {"subgroups",
             {.one_row = best.one_row,
              .tiled_product = best.tiled_product,
              .subgroup_attention = best.subgroup_attention,
              .deterministic = best.deterministic}},
            {"matrices", general},
            {"best", best}};
}

class GpuSubject final : public Subject {
public:
    explicit GpuSubject(std::unique_ptr<gpu::Executor> executor)
        : executor_(std::move(executor)), rungs_(rungs_of(executor_->ladder())), opened_(executor_->mark_memory()) {}

    [[nodiscard]] std::vector<Fact> describe() const override {
        const vk::Snapshot& device = executor_->snapshot();
        const vk::Limits& limits = device.limits;
        const vk::Features& features = device.features;
        return {
            {"device", executor_->name()},
            {"product", device.product},
            {"driver", device.driver},
            {"api", fmt::format("Vulkan 1.{}", device.api_minor)},
            {"limits", fmt::format("{} threads and {} shared bytes in a workgroup; {} workgroups; {} MiB in a buffer",
                                   limits.threads, limits.shared_bytes, fmt::join(limits.groups, " x "),
                                   limits.allocation_bytes >> 20)},
            {"cores", fmt::format("{}{}", device.cores, device.cores_guessed ? ", a guess" : "")},
            {"subgroups", features.subgroup_size == 0 ? "not used"
                                                      : fmt::format("{} lanes{}", features.subgroup_size,
                                                                    features.pins_subgroup_size ? ", pinned" : "")},
            {"integer_dot", features.integer_dot ? "yes" : "no"},
            {"matrices", fmt::format("{}; with fp16 sums: {}", describe_shapes(features.matrix_shapes),
                                     describe_shapes(features.half_sum_shapes))},
            {"subnormal_halves", rungs_.back().ladder.subnormal_halves ? "used in matrix products" : "not used"},
        };
    }

    [[nodiscard]] std::vector<Fact> rejected() const override {
        std::vector<Fact> facts;
        for (const auto& [rung, reason] : rungs_.back().ladder.rejected) facts.push_back({rung, reason});
        return facts;
    }

    ops::Executor& executor() override { return *executor_; }

    std::vector<Variant> plan(const ops::Op& op) override {
        std::vector<Variant> variants;
        for (const Rung& rung : rungs_) {
            executor_->set_ladder(rung.ladder);
            std::vector<gpu::Stage> stages = executor_->lower({&op, 1});
            std::vector<std::string> kernels = kernel_names(stages);
            if (std::ranges::count(variants, kernels, &Variant::kernels) > 0) continue;
            variants.push_back({rung.name, std::move(kernels)});
            std::ranges::move(stages, std::back_inserter(planned_));
        }
        return variants;
    }

    void build_planned() override {
        try {
            executor_->build(std::exchange(planned_, {}));
        } catch (const std::exception& error) {
            spdlog::debug("building kernels one by one, after: {}", error.what());
        }
    }

    void select(const ops::Op& op, const Variant& variant) override {
        executor_->set_ladder(std::ranges::find(rungs_, variant.rung, &Rung::name)->ladder);
        const std::vector<gpu::Stage> stages = executor_->lower({&op, 1});
        const ops::Region scratch = executor_->scratch();
        const uint64_t counters_end = scratch.address + gpu::Lowering::kCounters * sizeof(uint32_t);
        for (const gpu::Stage& stage : stages) {
            for (const ops::Region& region : stage.writes) {
                if (region.address < scratch.address || region.address >= scratch.address + scratch.bytes) continue;
                // A kernel that failed may have left its counters at anything.
                const std::vector<uint16_t> fill(region.bytes / 4 * 2,
                                                 region.address < counters_end ? 0 : ops::kPoison);
                executor_->write(region, std::as_bytes(std::span(fill)));
            }
        }
    }

    bool works() override {
        try {
            executor_->finish();
            return true;
        } catch (const std::exception&) {
            return false;
        }
    }

    void release_memory() override { executor_->release_memory(opened_); }

private:
    std::unique_ptr<gpu::Executor> executor_;
    std::vector<Rung> rungs_;
    gpu::Executor::MemoryMark opened_;
    std::vector<gpu::Stage> planned_;
};

class CpuSubject final : public Subject {
public:
    CpuSubject(uint32_t threads, bool deterministic)
        : threads_(threads), deterministic_(deterministic), executor_(cpu::make_executor(threads, deterministic)) {}

    [[nodiscard]] std::vector<Fact> describe() const override {
        std::vector<std::string> sets;
        for (int64_t left = hwy::SupportedTargets(); left != 0; left &= left - 1) {
            sets.emplace_back(hwy::TargetName(left & -left));
        }
        return {{"device", executor_->name()},
                {"instruction_sets", fmt::to_string(fmt::join(sets, " "))},
                {"dispatched", dispatched_target()}};
    }

    ops::Executor& executor() override { return *executor_; }
    std::vector<Variant> plan(const ops::Op& op) override { return {{"CPU", kernels_of(*executor_, op)}}; }
    void release_memory() override { executor_ = cpu::make_executor(threads_, deterministic_); }

private:
    uint32_t threads_;
    bool deterministic_;
    std::unique_ptr<ops::Executor> executor_;
};

}  // namespace

Opener gpu_opener(const std::string& name, const std::string& profile, bool deterministic) {
    return [name, profile, ladder = gpu::tried_ladder(name, profile, gpu::Climb::kAgain, deterministic)] {
        return std::make_unique<GpuSubject>(gpu::open_with(name, profile, ladder));
    };
}

Opener cpu_opener(uint32_t threads, bool deterministic) {
    return [=] { return std::make_unique<CpuSubject>(threads, deterministic); };
}

std::vector<std::string> kernels_of(ops::Executor& executor, const ops::Op& op) {
    auto* device = dynamic_cast<gpu::Executor*>(&executor);
    return device != nullptr ? kernel_names(device->lower({&op, 1})) : std::vector{executor.name()};
}

}  // namespace vkserve::selftest
