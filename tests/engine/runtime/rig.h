#pragma once

// A tiny model on executors that work as late as they may.

#include <algorithm>
#include <functional>
#include <numeric>
#include <random>

#include "engine/models/description.h"
#include "engine/runtime/relay.h"
#include "engine/runtime/staged_runner.h"
#include "engine/runtime/warm_up.h"
#include "tests/engine/runtime/queued_executor.h"

namespace vkserve::runtime {

inline constexpr uint32_t kLayers = 2;
inline constexpr uint32_t kWidth = 16;
inline constexpr uint32_t kVocabulary = 37;
inline constexpr Runner::Limits kLimits{.step_tokens = 24, .sequences = 3, .pages = 12, .context = 64};
inline constexpr Token kPending[] = {kPendingToken};
inline constexpr uint32_t kPages[3][4] = {{9, 0, 3, 6}, {1, 10, 4, 7}, {2, 5, 11, 8}};

/// Random F32 weights with tied embeddings.
inline std::shared_ptr<const models::Model> tiny_model() {
    static std::vector<float> values(8192);
    std::mt19937 random(0);
    std::ranges::generate(values, [&] { return std::normal_distribution<float>(0, 0.4F)(random); });
    size_t used = 0;
    const auto matrix = [&](uint32_t rows) {
        const auto data = std::span(values).subspan(used, rows * kWidth);
        used += data.size();
        return models::StoredMatrix{&formats::f32, rows, kWidth, std::as_bytes(data)};
    };
    const std::vector<float> ones(kWidth, 1);
    models::Model model;
    model.hyper = {.layers = std::vector(kLayers, models::plain_layer({2, 1, 8}, kWidth)),
                   .width = kWidth,
                   .vocabulary = kVocabulary,
                   .context = kLimits.context,
                   .norm_epsilon = 1e-5F,
                   .rotations = {{.frequencies = {1U << 29, 1U << 27, 1U << 25, 1U << 23}}}};
    model.weights = {.embeddings = matrix(kVocabulary), .output_norm = ones};
    for (uint32_t i = 0; i < kLayers; ++i) {
        model.weights.layers.push_back(
            {.input = {ones, {matrix(kWidth), matrix(8), matrix(8)}},
             .output = {.segments = {matrix(kWidth)}},
             .gate_up = {ones, {matrix(kWidth), matrix(kWidth)}, {}, ops::Epilogue::kSiluGate},
             .down = {.segments = {matrix(kWidth)}}});
    }
    return std::make_shared<const models::Model>(std::move(model));
}

struct Rig {
    /// `last_layers` splits the model as -ngl does.
    explicit Rig(int32_t last_layers = -1, const Runner::Limits& limits = kLimits)
        : Rig(last_layers < 0 ? std::vector<uint32_t>{} : std::vector<uint32_t>(1, last_layers), {}, limits) {}

    /// `last_layers` are as for place().
    Rig(const std::vector<uint32_t>& last_layers, const Pipelining& pipelining,
        const Runner::Limits& limits = kLimits) {
        Placement placement = place(kLayers, last_layers);
        placement.gpus.insert(placement.gpus.begin(), placement.cpu);
        std::vector<std::unique_ptr<Stage>> stages;
        for (const Part& part : placement.gpus) {
            if (!part.empty()) stages.push_back(make_stage(make_executor(), part, limits));
        }
        runner = make_staged_runner(std::move(stages), {{.limits = limits}}, pipelining);
    }

    /// One stage, whose executor `join` makes of so many.
    Rig(size_t count, const std::function<std::unique_ptr<Relay>(Relay::Members)>& join) {
        Relay::Members members;
        while (members.size() < count) members.push_back(make_executor());
        std::vector<std::unique_ptr<Stage>> stages;
        stages.push_back(make_stage(join(std::move(members)), place(kLayers, {}).cpu, kLimits));
        runner = make_staged_runner(std::move(stages), {{.limits = kLimits}});
    }

    [[nodiscard]] std::vector<Drawn> step(const std::vector<Chunk>& chunks) const {
        runner->submit(chunks);
        return runner->collect();
    }

    std::shared_ptr<const models::Model> model = tiny_model();
    std::unique_ptr<ModelRunner> runner;
    QueuedExecutor::Counts* counts = nullptr;  // of the last executor
    std::vector<QueuedExecutor*> executors;

private:
    std::unique_ptr<ops::Executor> make_executor() {
        auto executor = std::make_unique<QueuedExecutor>();
        counts = &executors.emplace_back(executor.get())->counts;
        return executor;
    }

    [[nodiscard]] std::unique_ptr<Stage> make_stage(std::unique_ptr<ops::Executor> executor, const Part& part,
                                                    const Runner::Limits& limits) const {
        auto stage = std::make_unique<Stage>(model, std::move(executor), Site{.part = part}, limits, true);
        warm_up(*stage, limits, true);
        return stage;
    }
};

inline std::vector<Token> counting(uint32_t count, Token first = 0) {
    std::vector<Token> tokens(count);
    std::iota(tokens.begin(), tokens.end(), first);
    return tokens;
}

inline Chunk chunk(uint32_t slot, uint32_t position, std::span<const Token> tokens, const Sampling* sampling) {
    return {.slot = slot, .position = position, .tokens = tokens, .pages = kPages[slot], .sampling = sampling};
}

/// Continues a prompt, with the penalties counting every token. `ahead` keeps two steps in flight.
inline std::vector<Token> generate(const Rig& rig, const Sampling& sampling, bool ahead, uint32_t slot = 0) {
    std::vector<Token> tokens = counting(5);
    Chunk next = chunk(slot, 0, tokens, &sampling);
    next.recent = tokens;
    rig.runner->submit({&next, 1});
    while (tokens.size() < 30) {
        tokens.push_back(ahead ? kPendingToken : rig.runner->collect().at(0).token);
        next = chunk(slot, tokens.size() - 1, std::span(tokens).last(1), &sampling);
        next.recent = tokens;
        rig.runner->submit({&next, 1});
        if (ahead) tokens.back() = rig.runner->collect().at(0).token;
    }
    rig.runner->collect();
    return tokens;
}

}  // namespace vkserve::runtime
