// Qwen3.5's delta net.

#include <fmt/format.h>

#include <cstdint>

#include "bench/sweeps/sweeps.h"

namespace vkserve::gpu::sweeps {
namespace {

/// Named rows/columns/threads.
std::vector<Variant> delta_variants(const vk::Snapshot& device, uint32_t head_size) {
    std::vector<Variant> variants;
    for (const uint32_t rows : {16U, 32U}) {
        for (const uint32_t columns : {16U, 32U, 64U}) {
            for (const uint32_t threads : {64U, 128U, 256U}) {
                const DeltaTiling tiling{rows, columns, threads};
                if (!can_take(device, head_size, tiling)) continue;
                variants.push_back({fmt::format("{}/{}/{}", rows, columns, threads), {.delta = tiling}});
            }
        }
    }
    return variants;
}

}  // namespace

void sweep_delta(Executor& executor, uint32_t value_heads, uint32_t sequences, uint32_t rows) {
    const ops::DeltaShape shape{16, value_heads, 128, 4};
    const auto floats = [&](uint64_t count) { return upload(executor, noise(count * 4)); };
    std::vector<ops::RowRun> runs;
    std::vector<ops::RunStates> states;
    for (uint32_t sequence = 0; sequence < sequences; ++sequence) {
        runs.push_back({sequence * rows, rows});
        states.push_back({sequence, sequence, ops::RunStates::kNone, rows});
    }
    const uint64_t all_rows = uint64_t{sequences} * rows;
    const ops::DeltaNet op{.shape = shape,
                           .taps = floats(uint64_t{shape.channels()} * shape.taps),
                           .decays = upload(executor, std::vector(value_heads, -0.1F)),
                           .step_bias = floats(value_heads),
                           .norm = {floats(shape.head_size), 1e-6F},
                           .in = floats(all_rows * shape.input_width()),
                           .runs = upload(executor, runs),
                           .run_states = upload(executor, states),
                           .states = floats(sequences * shape.state_values()),
                           .out = floats(all_rows * shape.value_width()),
                           .rows = sequences * rows,
                           .run_count = sequences,
                           .single_rows = rows == 1};
    const std::vector<ops::Op> ops(4, op);
    const std::string title = fmt::format("{} heads {}x{}", value_heads, sequences, rows);
    if (rows == 1) return race(executor, title, ops, {});
    race(executor, title, ops, {{"scan", {.delta = DeltaTiling{.least_rows = UINT32_MAX}}}});
    race(executor, title, ops, delta_variants(executor.snapshot(), shape.head_size));
}

}  // namespace vkserve::gpu::sweeps
