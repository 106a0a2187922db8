#include "engine/gpu/delta_kernels.h"
#include "engine/gpu/lowering.h"

namespace vkserve::gpu {
namespace {

using DeltaConstants = kernels::DeltaPass::Constants;
using DeltaArgs = kernels::DeltaPass::Args;

/// Without the scratch memory.
DeltaArgs arguments_of(const ops::DeltaNet& op) {
    return {.source = op.in.address,
            .taps = op.taps.address,
            .decays = op.decays.address,
            .step_bias = op.step_bias.address,
            .norm_weight = op.norm.weight.address,
            .runs = op.runs.address,
            .run_states = op.run_states.address,
            .states = op.states.address,
            .result = op.out.address,
            .key_heads = op.shape.key_heads,
            .value_heads = op.shape.value_heads,
            .run_count = op.run_count,
            .epsilon = op.norm.epsilon};
}

Launch step_launch(const ops::DeltaNet& op, uint32_t threads) {
    const ops::DeltaShape& shape = op.shape;
    Launch step = launch<kernels::DeltaStep>({{threads}, shape.head_size, shape.taps}, arguments_of(op),
                                             {shape.value_heads, op.run_count, 1});
    step.work.multiply_adds = 4.0 * op.rows * static_cast<double>(shape.memory_values());
    return step;
}

/// Nothing if the op takes the scan.
std::optional<DeltaTiling> chunks_for(const ops::DeltaNet& op, const vk::Snapshot& device, const Ladder& ladder,
                                      const Tuning& tuning) {
    if (!ladder.fast_delta || ladder.deterministic) return std::nullopt;
    const auto tiling = tuning.delta ? tuning.delta : delta_tiling(device, op.shape.head_size);
    return tiling && op.rows >= uint64_t{tiling->least_rows} * op.run_count ? tiling : std::nullopt;
}

Launch scan_launch(const ops::DeltaNet& op, const DeltaConstants& constants, const DeltaArgs& args) {
    using kernels::kBaselineThreads;
    static_assert(ops::kMaxDeltaHeadSize / 4 <= kBaselineThreads / 2, "the scan loads a query and a key at once");
    const ops::DeltaShape& shape = op.shape;
    const uint32_t parts = shape.head_size > 128 ? 8 : 4;  // so that a thread keeps at most 32 values
    Launch scan = launch<kernels::DeltaScan>(
        {constants, parts}, args,
        {ceil_div(shape.head_size, kBaselineThreads / parts), shape.value_heads, op.run_count});
    scan.work.multiply_adds = 4.0 * op.rows * static_cast<double>(shape.memory_values());
    return scan;
}

/// A run may have a short chunk before its snapshot, and another at its end.
uint32_t most_chunks(const ops::DeltaNet& op, const DeltaTiling& tiling) {
    return op.rows / tiling.chunk_rows + 2 * op.run_count;
}

Launch solve_launch(const ops::DeltaNet& op, const DeltaConstants& constants, const DeltaArgs& args,
                    const DeltaTiling& tiling) {
    const ops::DeltaShape& shape = op.shape;
    const uint32_t chunks = most_chunks(op, tiling);
    Launch solve = launch<kernels::DeltaSolve>({constants, tiling.chunk_rows}, args, {shape.key_heads, chunks, 1});
    const double for_a_pair_of_rows = 2 * shape.key_heads * shape.head_size + shape.value_heads * tiling.chunk_rows;
    solve.work.multiply_adds = for_a_pair_of_rows * chunks * tiling.chunk_rows * tiling.chunk_rows;
    return solve;
}

Launch carry_launch(const ops::DeltaNet& op, DeltaConstants constants, const DeltaArgs& args,
                    const DeltaTiling& tiling) {
    const ops::DeltaShape& shape = op.shape;
    constants.workgroup.threads = tiling.threads;
    Launch carry = launch<kernels::DeltaCarry>({constants, tiling.chunk_rows, tiling.columns}, args,
                                               {shape.head_size / tiling.columns, shape.value_heads, op.run_count});
    const double for_a_row = (3.0 * shape.head_size + 2.0 * tiling.chunk_rows) * shape.value_width();
    carry.work.multiply_adds = for_a_row * most_chunks(op, tiling) * tiling.chunk_rows;
    return carry;
}

}  // namespace

// The convolution reads the latest rows in the starting states, so they are replaced only in a stage after it.
void Lowering::lower(const ops::DeltaNet& op) {
    using kernels::kBaselineThreads;
    check(op);
    const ops::DeltaShape& shape = op.shape;
    const DeltaConstants constants{.head_size = shape.head_size, .taps = shape.taps};
    DeltaArgs args = arguments_of(op);
    const Launch remember = launch<kernels::DeltaRemember>(
        constants, args, {ceil_div(shape.channels(), kBaselineThreads), op.run_count, 1});
    std::vector<ops::Region> reads{op.in,   op.taps,       op.decays, op.step_bias, op.norm.weight,
                                   op.runs, op.run_states, op.states, op.out};

    const bool may_step = op.single_rows && ladder_.fast_delta && !ladder_.deterministic;
    if (const auto threads = may_step ? delta_step_threads(device_, shape.head_size) : std::nullopt) {
        stages_.push_back({{step_launch(op, *threads)}, reads, {op.states, op.out}});
        stages_.push_back({{remember}, reads, {op.states}});  // which can run beside the next op
        return;
    }

    const std::optional<DeltaTiling> chunks = chunks_for(op, device_, ladder_, tuning_);
    const uint64_t head_rows = uint64_t{op.rows} * shape.value_heads;
    const ops::Region mixed = scratch(uint64_t{op.rows} * shape.channels() * sizeof(float));
    const ops::Region factors = scratch(head_rows * 2 * sizeof(float));
    const ops::Region weights = chunks ? scratch(head_rows * 2 * chunks->chunk_rows * sizeof(float)) : ops::Region{};
    args.mixed = mixed.address;
    args.factors = factors.address;
    args.weights = weights.address;
    reads.insert(reads.end(), {mixed, factors, weights});

    const Launch convolve =
        launch<kernels::DeltaConvolve>(constants, args, {shape.channels() / shape.head_size, op.rows, 1});
    stages_.push_back({{convolve}, reads, {mixed, factors}});
    if (chunks) stages_.push_back({{solve_launch(op, constants, args, *chunks)}, reads, {factors, weights}});
    const Launch recur = chunks ? carry_launch(op, constants, args, *chunks) : scan_launch(op, constants, args);
    stages_.push_back({{recur, remember}, reads, {op.states, op.out}});
    stages_.push_back(
        {{launch<kernels::DeltaGate>(constants, args, {shape.value_heads, op.rows, 1})}, reads, {op.out}});
}

}  // namespace vkserve::gpu
