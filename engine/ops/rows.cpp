#include "engine/ops/rows.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <vector>

#include "engine/ops/checks.h"
#include "engine/ops/floats.h"
#include "engine/ops/host_executor.h"

namespace vkserve::ops {
namespace {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

void check_table(const Table& table) {
    if (table.type && quantized(*table.type)) expect_multiple("Table::width", table.width, "a block", kCacheBlock);
    expect_range("Table::rows", table.rows, 1, 1U << 29);
    expect_range("Table::width", table.width, 1, 1U << 24);
    expect_bytes("Table::data", table.data, static_cast<double>(table.bytes()));
    if (table.data.address % 16 != 0) fail("Table::data is not aligned to 16 bytes");
}

/// The region must hold `rows` rows of `width` floats, with `stride` floats from one to the next.
void expect_strided(std::string_view what, Region region, uint32_t rows, uint32_t width, uint32_t stride) {
    expect_bytes(what, region, 4 * ((rows - 1.0) * stride + width));
}

/// What a norm multiplies by, apart from its weights. NaN if any value is not finite.
double inverse_rms(std::span<const float> values, float epsilon) {
    double squares = 0;
    for (const double x : values) squares += x * x;
    return std::isfinite(squares) ? 1 / std::sqrt(squares / static_cast<double>(values.size()) + epsilon) : kNan;
}

}  // namespace

void check(const GetRows& op) {
    check_table(op.table);
    expect_array("GetRows::indices", op.indices, {op.rows});
    expect_array("GetRows::out", op.out, {op.rows, op.table.width});
}

void compute_row(const GetRows& op, uint32_t row) {
    const Table& table = op.table;
    const uint32_t index = element<uint32_t>(op.indices, row);
    std::vector<float> values(round_up(table.width, 2), kNan);
    if (index < table.rows && table.type) {
        table.layout().decode(bytes_of(table.data), index, values);
    } else if (index < table.rows) {
        std::ranges::copy(row_of(table.data, index, table.width), values.begin());
    }
    std::copy_n(values.begin(), table.width, row_of(op.out, row, table.width).begin());
}

void check(const SetRows& op) {
    check_table(op.table);
    expect_array("SetRows::indices", op.indices, {op.rows});
    expect_array("SetRows::in", op.in, {op.rows, op.table.width});
}

void compute_row(const SetRows& op, uint32_t row) {
    const Table& table = op.table;
    const uint32_t index = element<uint32_t>(op.indices, row);
    if (index >= table.rows) return;
    std::vector<float> values(round_up(table.width, 2));
    std::ranges::copy(row_of(op.in, row, table.width), values.begin());
    if (table.type) {
        table.layout().encode(values, bytes_of(table.data), index);
    } else {
        std::copy_n(values.begin(), table.width, row_of(table.data, index, table.width).begin());
    }
}

void check(const LayerNorm& op) {
    expect_array("LayerNorm::in", op.in, {op.rows, op.width});
    expect_array("LayerNorm::out", op.out, {op.rows, op.width});
    expect_array_or_none("LayerNorm::weight", op.weight, {op.width});
    expect_array_or_none("LayerNorm::bias", op.bias, {op.width});
}

void compute_row(const LayerNorm& op, uint32_t row) {
    const std::span<const float> in = row_of(op.in, row, op.width);
    const std::span<float> out = row_of(op.out, row, op.width);
    const double mean = std::accumulate(in.begin(), in.end(), 0.0) / op.width;
    double squares = 0;
    for (const double x : in) squares += (x - mean) * (x - mean);
    const double deviation = std::sqrt(squares / op.width + op.epsilon);
    for (size_t i = 0; i < op.width; ++i) {
        const double weight = op.weight.empty() ? 1 : element<float>(op.weight, i);
        const double bias = op.bias.empty() ? 0 : element<float>(op.bias, i);
        out[i] = static_cast<float>((in[i] - mean) / deviation * weight + bias);
    }
}

void check(const Blend& op) {
    expect_array("Blend::in", op.in, {op.rows, op.heads, op.width});
    const uint32_t values = op.heads * op.width;
    if (op.stride < values) fail("Blend::stride is {}, which is less than a row's {} values", op.stride, values);
    expect_soft_cap("Blend", op.soft_cap);
    expect_strided("Blend::in", op.in, op.rows, values, op.stride);
    expect_strided("Blend::out", op.out, op.rows, values, op.stride);
    if (!op.addend.empty()) expect_strided("Blend::addend", op.addend, op.rows, values, op.stride);
    expect_array_or_none("Blend::row_scales", op.row_scales, {op.rows});
    if (op.norm) expect_array_or_none("Blend::norm.weight", op.norm->weight, {op.width});
}

void compute_row(const Blend& op, uint32_t row) {
    const double row_scale = op.row_scales.empty() ? 1 : element<float>(op.row_scales, row);
    for (uint32_t head = 0; head < op.heads; ++head) {
        const uint64_t first = uint64_t{row} * op.stride + uint64_t{head} * op.width;
        const std::span<const float> in = elements<float>(op.in, first, op.width);
        const double factor = (op.norm ? inverse_rms(in, op.norm->epsilon) : 1) * row_scale * op.in_scale;
        for (size_t i = 0; i < op.width; ++i) {
            const double weight = op.norm && !op.norm->weight.empty() ? element<float>(op.norm->weight, i) : 1;
            const double addend = op.addend.empty() ? 0 : element<float>(op.addend, first + i);
            const double x = (in[i] * weight * factor + addend) * op.scale;
            const double capped = op.soft_cap == 0 ? x : op.soft_cap * std::tanh(x / op.soft_cap);
            element<float>(op.out, first + i) = std::isfinite(x) ? static_cast<float>(capped) : kNan;
        }
    }
}

void check(const SoftMax& op) {
    expect_multiple("SoftMax::rows", op.rows, "heads times queries", uint64_t{op.heads} * op.queries);
    expect_array("SoftMax::in", op.in, {op.rows, op.width});
    expect_array("SoftMax::out", op.out, {op.rows, op.width});
    expect_array_or_none("SoftMax::mask", op.mask, {op.queries, op.width});
    expect_array_or_none("SoftMax::sinks", op.sinks, {op.heads});
}

void compute_row(const SoftMax& op, uint32_t row) {
    const std::span<const float> in = row_of(op.in, row, op.width);
    std::vector<double> scores(op.width);
    for (size_t i = 0; i < op.width; ++i) {
        const double mask = op.mask.empty() ? 0 : row_of(op.mask, row % op.queries, op.width)[i];
        scores[i] = mask == kMinusInfinity ? mask : double{in[i]} * op.scale + mask;
    }
    if (!op.sinks.empty()) scores.push_back(element<float>(op.sinks, row / op.queries % op.heads));

    const double best = std::ranges::max(scores);
    double total = 0;
    for (double& score : scores) {
        score = score == kMinusInfinity ? 0 : std::exp(score - best);
        total += score;
    }
    const std::span<float> out = row_of(op.out, row, op.width);
    for (size_t i = 0; i < op.width; ++i) out[i] = static_cast<float>(total == 0 ? 0 : scores[i] / total);
}

double activate(Activation activation, double x) {
    switch (activation) {
        case Activation::kSilu:
            return x / (1 + std::exp(-x));
        case Activation::kGelu:
            return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
        case Activation::kGeluErf:
            return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2;
        case Activation::kGeluQuick:
            return x / (1 + std::exp(-1.702 * x));
        case Activation::kSigmoid:
            return 1 / (1 + std::exp(-x));
        case Activation::kRelu:
            break;
    }
    return std::max(x, 0.0);
}

void check(const Glu& op) {
    expect_array("Glu::out", op.out, {op.rows, op.width});
    if (op.stride < op.width) fail("Glu::stride is {}, which is less than the width, {}", op.stride, op.width);
    if (!(op.limit > 0)) fail("Glu::limit is {}, but must be positive", op.limit);
    if (op.stride_of_up() < op.width) {
        fail("Glu::up_stride is {}, which is less than the width, {}", op.up_stride, op.width);
    }
    expect_strided("Glu::gate", op.gate, op.rows, op.width, op.stride);
    if (!op.up.empty()) expect_strided("Glu::up", op.up, op.rows, op.width, op.stride_of_up());
}

void compute_row(const Glu& op, uint32_t row) {
    const std::span<float> out = row_of(op.out, row, op.width);
    for (size_t i = 0; i < op.width; ++i) {
        const float gate = element<float>(op.gate, uint64_t{row} * op.stride + i);
        const float up = op.up.empty() ? 0 : element<float>(op.up, uint64_t{row} * op.stride_of_up() + i);
        double value = activate(op.activation, std::min(gate, op.limit));
        if (!op.up.empty()) value *= double{std::clamp(up, -op.limit, op.limit)} + op.up_offset;
        out[i] = std::isfinite(gate) && std::isfinite(up) ? static_cast<float>(value) : kNan;
    }
}

void check(const TopK& op) {
    expect_array("TopK::in", op.in, {op.rows, op.width});
    expect_range("TopK::k", op.k, 1, std::min(op.width, kMaxTopK));
    expect_array("TopK::indices", op.indices, {op.rows, op.k});
    expect_array_or_none("TopK::values", op.values, {op.rows, op.k});
}

void compute_row(const TopK& op, uint32_t row) {
    const std::span<const float> in = row_of(op.in, row, op.width);
    const auto above = [&](uint32_t a, uint32_t b) { return !std::isnan(in[b]) && !(in[a] <= in[b]); };
    std::vector<uint32_t> order(op.width);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + op.k,
                              [&](uint32_t a, uint32_t b) { return a < b ? !above(b, a) : above(a, b); });
    for (size_t i = 0; i < op.k; ++i) {
        row_of<uint32_t>(op.indices, row, op.k)[i] = order[i];
        if (!op.values.empty()) row_of(op.values, row, op.k)[i] = in[order[i]];
    }
}

}  // namespace vkserve::ops
