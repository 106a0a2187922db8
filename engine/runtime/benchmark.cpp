#include "engine/runtime/benchmark.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>
#include <random>

#include "engine/base/error.h"
#include "engine/base/integers.h"

namespace vkserve::runtime {
namespace {

using Step = std::vector<Chunk>;

constexpr double kWarmUpSeconds = 0.25;  // an idle GPU takes a while to raise its clocks
constexpr Token kPending[] = {kPendingToken};

/// Sequences of random tokens, each with pages of its own, and the steps that work through them.
class Workload {
public:
    Workload(const BenchCase& bench_case, uint32_t vocabulary, uint32_t step_tokens)
        : sequences_(bench_case.sequences), step_tokens_(step_tokens) {
        const uint32_t length = bench_case.depth + bench_case.tokens;
        std::mt19937 random(0);
        for (uint32_t slot = 0; slot < bench_case.sequences; ++slot) {
            Sequence& sequence = sequences_[slot];
            sequence.tokens.resize(length);
            std::ranges::generate(sequence.tokens, [&] { return static_cast<Token>(random() % vocabulary); });
            sequence.pages.resize(ceil_div(length, kPageTokens));
            std::iota(sequence.pages.begin(), sequence.pages.end(), slot * sequence.pages.size());
            sequence.sampling.seed = slot;
        }
    }

    /// Full steps over one sequence after another; each sequence draws a token at its end.
    [[nodiscard]] std::vector<Step> prefill(uint32_t begin, uint32_t end, uint32_t first_slot = 0) const {
        std::vector<Step> steps;
        uint32_t room = 0;
        for (uint32_t slot = first_slot; slot < sequences_.size(); ++slot) {
            for (uint32_t position = begin; position < end;) {
                if (room == 0) {
                    steps.emplace_back();
                    room = step_tokens_;
                }
                const uint32_t count = std::min(room, end - position);
                steps.back().push_back(chunk(slot, position, count));
                position += count;
                room -= count;
                if (position < end) steps.back().back().sampling = nullptr;
            }
        }
        return steps;
    }

    /// One token of every sequence in each step. All but the first are the ones drawn.
    [[nodiscard]] std::vector<Step> decode(uint32_t begin, uint32_t end) const {
        std::vector<Step> steps;
        for (uint32_t position = begin; position < end; ++position) {
            Step& step = steps.emplace_back();
            for (uint32_t slot = 0; slot < sequences_.size(); ++slot) {
                step.push_back(chunk(slot, position, 1));
                if (position > begin) step.back().tokens = kPending;
            }
        }
        return steps;
    }

private:
    struct Sequence {
        std::vector<Token> tokens;
        std::vector<uint32_t> pages;
        Sampling sampling;
    };

    [[nodiscard]] Chunk chunk(uint32_t slot, uint32_t position, uint32_t count) const {
        const Sequence& sequence = sequences_[slot];
        return with_own_memory(slot, {.slot = slot,
                                      .position = position,
                                      .tokens = std::span(sequence.tokens).subspan(position, count),
                                      .pages = sequence.pages,
                                      .sampling = &sequence.sampling});
    }

    std::vector<Sequence> sequences_;
    uint32_t step_tokens_;
};

/// Returns the seconds from the first submission to the last result.
double run(Runner& runner, const std::vector<Step>& steps) {
    const auto start = std::chrono::steady_clock::now();
    for (size_t next = 0; next <= steps.size(); ++next) {
        if (next < steps.size()) runner.submit(steps[next]);
        if (next == 0) continue;
        for (const Drawn& drawn : runner.collect()) {
            if (drawn.token < 0) fail("the model's logits are not finite, so its speed would mean nothing");
        }
    }
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Of the experts, a step reads as many as its rows choose when all are equally likely.
uint64_t expert_bytes_read(const models::StoredLayer& layer, const models::ExpertShape& experts, size_t rows) {
    uint64_t all = 0;
    for (const models::ExpertProjection* projection : layer.expert_projections()) all += projection->weights.bytes();
    if (all == 0) return 0;
    const double unchosen = std::pow(1 - static_cast<double>(experts.used) / experts.count, rows);
    return static_cast<uint64_t>(static_cast<double>(all) * (1 - unchosen));
}

uint64_t memory_bytes_read(const models::Hyperparameters& hyper, const models::LayerShape& layer, ops::CacheTypes types,
                           const Chunk& chunk) {
    const uint64_t end = chunk.position + chunk.tokens.size();
    const uint64_t seen = layer.window > 0 ? std::min<uint64_t>(end, layer.window + chunk.tokens.size() - 1) : end;
    return layer.state_bytes() + seen * (layer.cache_of ? hyper.layers[*layer.cache_of] : layer).kv_bytes(types);
}

/// A step reads each layer once, the head, and what the layers keep of its sequences. One that samples nothing stops
/// when it has written the last layer's cache.
uint64_t bytes_read(const models::Model& model, ops::CacheTypes cache_types, const Step& step) {
    const models::Hyperparameters& hyper = model.hyper;
    const bool samples = std::ranges::any_of(step, &Chunk::sampling);
    size_t rows = 0;
    for (const Chunk& chunk : step) rows += chunk.tokens.size();
    uint64_t bytes = samples ? model.weights.head().bytes() : model.weights.layers.back().input.bytes();
    for (uint32_t i = 0; i < hyper.layer_count() - (samples ? 0 : 1); ++i) {
        const models::StoredLayer& layer = model.weights.layers[i];
        for (const models::Projection* projection : layer.projections()) bytes += projection->bytes();
        bytes += expert_bytes_read(layer, hyper.experts, rows);
        for (const Chunk& chunk : step) bytes += memory_bytes_read(hyper, hyper.layers[i], cache_types, chunk);
    }
    return bytes;
}

}  // namespace

uint64_t BenchCase::cache_tokens() const { return sequences * round_up(uint64_t{depth} + tokens, kPageTokens); }

Measurement measure(ModelRunner& runner, const models::Model& model, ops::CacheTypes cache_types,
                    const BenchCase& bench_case, uint32_t repetitions, bool profile, const BenchCase& previous) {
    const Workload workload(bench_case, model.hyper.vocabulary, runner.limits().step_tokens);
    const uint32_t begin = bench_case.depth;
    const uint32_t end = begin + bench_case.tokens;
    const std::vector<Step> steps =
        bench_case.work == BenchCase::Work::kPrefill ? workload.prefill(begin, end) : workload.decode(begin, end);

    // Cases of equal lengths give a slot the same tokens and pages, and timed steps write only past the depth.
    const bool same_lengths = previous.depth == bench_case.depth && previous.tokens == bench_case.tokens;
    run(runner, workload.prefill(0, begin, same_lengths ? previous.sequences : 0));
    for (double warm = 0; warm < kWarmUpSeconds;) warm += run(runner, steps);

    Measurement measurement;
    for (const Step& step : steps) measurement.bytes += bytes_read(model, cache_types, step);
    for (uint32_t i = 0; i < repetitions; ++i) measurement.seconds.push_back(run(runner, steps));
    if (profile) {
        runner.start_profile();
        run(runner, steps);
        measurement.kernels = runner.stop_profile();
    }
    return measurement;
}

}  // namespace vkserve::runtime
