// What makes a DeltaNet valid, and its reference.

#include "engine/ops/delta.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "engine/ops/checks.h"
#include "engine/ops/host_executor.h"

namespace vkserve::ops {
namespace {

constexpr uint32_t kMaxDeltaHeads = 1024;

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

/// Scales to a root of the sum of squares of `length`, or less where `epsilon` counts.
void rescale(std::span<double> values, double length, double epsilon) {
    double squares = 0;
    for (const double x : values) squares += x * x;
    for (double& x : values) x *= length / std::sqrt(squares + epsilon);
}

/// Steps 1 and 2. The row then joins the `history`.
std::vector<double> convolved_row(const DeltaNet& op, uint32_t row, std::span<float> history) {
    const DeltaShape& shape = op.shape;
    const std::span<const float> own = row_of(op.in, row, shape.input_width()).first(shape.channels());
    std::vector<float> window(history.begin(), history.end());
    window.insert(window.end(), own.begin(), own.end());
    std::ranges::copy(std::span(window).subspan(own.size()), history.begin());

    std::vector<double> channels(own.size());
    for (size_t c = 0; c < own.size(); ++c) {
        const std::span<const float> taps = row_of(op.taps, c, shape.taps);
        for (size_t t = 0; t < taps.size(); ++t) channels[c] += double{taps[t]} * window[t * own.size() + c];
        channels[c] *= logistic(channels[c]);
    }
    for (size_t head = 0; head < size_t{2} * shape.key_heads; ++head) {
        const double length = head < shape.key_heads ? 1 / std::sqrt(shape.head_size) : 1;
        rescale(std::span(channels).subspan(head * shape.head_size, shape.head_size), length, kDeltaEpsilon);
    }
    return channels;
}

/// Step 3. The memory is rounded after every row, as it is between two runs.
void recall_head(const DeltaNet& op, uint32_t row, uint32_t head, std::span<const double> channels,
                 std::span<float> memory) {
    const DeltaShape& shape = op.shape;
    const size_t size = shape.head_size;
    const auto query = channels.subspan(head % shape.key_heads * size, size);
    const auto key = channels.subspan((shape.key_heads + head % shape.key_heads) * size, size);
    const auto value = channels.subspan((2 * shape.key_heads + head) * size, size);
    const auto [fade, rate] = factors_of(op, row, head);

    std::vector<double> recalled(size);
    for (size_t j = 0; j < size; ++j) {
        double known = 0;
        for (size_t i = 0; i < size; ++i) known += key[i] * fade * memory[i * size + j];
        for (size_t i = 0; i < size; ++i) {
            float& cell = memory[i * size + j];
            cell = static_cast<float>(fade * cell + key[i] * rate * (value[j] - known));
            recalled[j] += query[i] * cell;
        }
    }
    rescale(recalled, std::sqrt(shape.head_size), double{op.norm.epsilon} * shape.head_size);
    const auto gates = row_of(op.in, row, shape.input_width()).subspan(shape.channels() + head * size, size);
    const auto out = row_of(op.out, row, shape.value_width()).subspan(head * size, size);
    for (size_t j = 0; j < size; ++j) {
        out[j] = static_cast<float>(recalled[j] * element<float>(op.norm.weight, j) * gates[j] * logistic(gates[j]));
    }
}

}  // namespace

void check(const DeltaNet& op) {
    if (op.single_rows) expect_range("with single rows, DeltaNet::run_count", op.run_count, op.rows, op.rows);
    const DeltaShape& shape = op.shape;
    expect_range("DeltaShape::value_heads", shape.value_heads, 1, kMaxDeltaHeads);
    expect_multiple("DeltaShape::value_heads", shape.value_heads, "the key heads", shape.key_heads);
    expect_range("DeltaShape::head_size", shape.head_size, 4, kMaxDeltaHeadSize);
    expect_multiple("DeltaShape::head_size", shape.head_size, "a quad", 4);
    expect_range("DeltaShape::taps", shape.taps, 2, kMaxDeltaTaps);
    expect_array("DeltaNet::taps", op.taps, {shape.channels(), shape.taps});
    expect_array("DeltaNet::decays", op.decays, {shape.value_heads});
    expect_array("DeltaNet::step_bias", op.step_bias, {shape.value_heads});
    expect_array("DeltaNet::norm.weight", op.norm.weight, {shape.head_size});
    expect_array("DeltaNet::in", op.in, {op.rows, shape.input_width()});
    expect_array("DeltaNet::runs", op.runs, {op.run_count, sizeof(RowRun) / 4});
    expect_array("DeltaNet::run_states", op.run_states, {op.run_count, sizeof(RunStates) / 4});
    expect_array("DeltaNet::out", op.out, {op.rows, shape.value_width()});
    expect_bytes("DeltaNet::states", op.states, static_cast<double>(shape.state_bytes()));
    if (op.states.address % 16 != 0) fail("DeltaNet::states is not aligned to 16 bytes");
}

DeltaFactors factors_of(const DeltaNet& op, uint32_t row, uint32_t head) {
    const DeltaShape& shape = op.shape;
    const std::span<const float> last = row_of(op.in, row, shape.input_width()).last(size_t{2} * shape.value_heads);
    const double step = double{last[shape.value_heads + head]} + element<float>(op.step_bias, head);
    const double softplus = std::max(step, 0.0) + std::log1p(std::exp(-std::abs(step)));
    return {std::exp(element<float>(op.decays, head) * softplus), logistic(last[head])};
}

void compute_run(const DeltaNet& op, uint32_t run) {
    const DeltaShape& shape = op.shape;
    const RowRun rows = element<RowRun>(op.runs, run);
    const RunStates states = element<RunStates>(op.run_states, run);
    if (rows.rows == 0) return;
    const auto stored = [&](uint32_t index) { return row_of(op.states, index, shape.state_values()); };
    std::vector<float> state(shape.state_values());
    if (states.from != RunStates::kNone) std::ranges::copy(stored(states.from), state.begin());

    const size_t head_values = size_t{shape.head_size} * shape.head_size;
    for (uint32_t r = 0; r < rows.rows; ++r) {
        const uint32_t row = rows.first_row + r;
        const std::vector<double> channels = convolved_row(op, row, std::span(state).subspan(shape.memory_values()));
        for (uint32_t head = 0; head < shape.value_heads; ++head) {
            recall_head(op, row, head, channels, std::span(state).subspan(head * head_values, head_values));
        }
        if (states.snapshot != RunStates::kNone && r + 1 == states.snapshot_rows) {
            std::ranges::copy(state, stored(states.snapshot).begin());
        }
    }
    std::ranges::copy(state, stored(states.to).begin());
}

}  // namespace vkserve::ops
