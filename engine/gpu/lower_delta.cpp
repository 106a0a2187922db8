#include "engine/gpu/delta_kernels.h"
#include "engine/gpu/lowering.h"

namespace vkserve::gpu {

// The convolution reads the latest rows in the starting states, so they are replaced only in the stage after it.
void Lowering::lower(const ops::DeltaNet& op) {
    using kernels::kBaselineThreads;
    static_assert(ops::kMaxDeltaHeadSize / 4 <= kBaselineThreads / 2, "the scan loads a query and a key at once");
    check(op);
    const ops::DeltaShape& shape = op.shape;
    const ops::Region mixed = scratch(uint64_t{op.rows} * shape.channels() * sizeof(float));
    const ops::Region factors = scratch(uint64_t{op.rows} * shape.value_heads * 2 * sizeof(float));
    const kernels::DeltaPass::Constants constants{.head_size = shape.head_size, .taps = shape.taps};
    const kernels::DeltaPass::Args args{.source = op.in.address,
                                        .taps = op.taps.address,
                                        .decays = op.decays.address,
                                        .step_bias = op.step_bias.address,
                                        .norm_weight = op.norm.weight.address,
                                        .runs = op.runs.address,
                                        .run_states = op.run_states.address,
                                        .states = op.states.address,
                                        .result = op.out.address,
                                        .mixed = mixed.address,
                                        .factors = factors.address,
                                        .key_heads = shape.key_heads,
                                        .value_heads = shape.value_heads,
                                        .run_count = op.run_count,
                                        .epsilon = op.norm.epsilon};
    const std::vector<ops::Region> reads{op.in,         op.taps,   op.decays, op.step_bias, op.norm.weight, op.runs,
                                         op.run_states, op.states, op.out,    mixed,        factors};

    const Launch convolve =
        launch<kernels::DeltaConvolve>(constants, args, {shape.channels() / shape.head_size, op.rows, 1});
    stages_.push_back({{convolve}, reads, {mixed, factors}});

    const uint32_t parts = shape.head_size > 128 ? 8 : 4;  // so that a thread keeps at most 32 values
    Launch scan = launch<kernels::DeltaScan>(
        {constants, parts}, args,
        {ceil_div(shape.head_size, kBaselineThreads / parts), shape.value_heads, op.run_count});
    scan.work.multiply_adds = 4.0 * op.rows * static_cast<double>(shape.memory_values());
    const Launch remember = launch<kernels::DeltaRemember>(
        constants, args, {ceil_div(shape.channels(), kBaselineThreads), op.run_count, 1});
    stages_.push_back({{scan, remember}, reads, {op.states, op.out}});

    stages_.push_back(
        {{launch<kernels::DeltaGate>(constants, args, {shape.value_heads, op.rows, 1})}, reads, {op.out}});
}

}  // namespace vkserve::gpu
