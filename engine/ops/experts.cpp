#include "engine/ops/experts.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "engine/ops/checks.h"
#include "engine/ops/floats.h"
#include "engine/ops/host_executor.h"

namespace vkserve::ops {
namespace {

using Vector = std::vector<double>;

double sum(const Vector& values) { return std::accumulate(values.begin(), values.end(), 0.0); }

Vector gated(Gating gating, Vector logits) {
    const double best = std::ranges::max(logits);
    for (double& x : logits) x = gating == Gating::kSigmoid ? 1 / (1 + std::exp(-x)) : std::exp(x - best);
    const double total = gating == Gating::kSigmoid ? 1 : sum(logits);
    for (double& x : logits) x /= total;
    return logits;
}

}  // namespace

void check(const Route& op) {
    expect_range("Route::experts", op.experts, 1, kMaxExperts);
    expect_range("Route::used", op.used, 1, op.experts);
    expect_array_or_none("Route::selection_bias", op.selection_bias, {op.experts});
    expect_array("Route::logits", op.logits, {op.rows, op.experts});
    expect_array("Route::ids", op.ids, {op.rows, op.used});
    expect_array("Route::weights", op.weights, {op.rows, op.used});
}

void compute_row(const Route& op, uint32_t row) {
    const std::span<const float> given = row_of(op.logits, row, op.experts);
    const std::span<uint32_t> ids = row_of<uint32_t>(op.ids, row, op.used);
    const std::span<float> out = row_of(op.weights, row, op.used);
    const Vector logits(given.begin(), given.end());
    const Vector scores = op.gates_chosen ? logits : gated(op.gating, logits);
    Vector keys = logits;
    for (size_t e = 0; e < op.experts && !op.selection_bias.empty(); ++e) {
        keys[e] = static_cast<float>(scores[e]) + element<float>(op.selection_bias, e);  // in single precision
    }
    if (!std::isfinite(sum(logits) + sum(keys))) {
        std::iota(ids.begin(), ids.end(), 0);
        std::ranges::fill(out, kNan);
        return;
    }

    std::vector<uint32_t> order(op.experts);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](uint32_t a, uint32_t b) { return keys[a] > keys[b]; });
    std::copy_n(order.begin(), op.used, ids.begin());
    Vector weights;
    for (const uint32_t id : ids) weights.push_back(scores[id]);
    if (op.gates_chosen) weights = gated(op.gating, weights);
    const double factor = op.scale / (op.renormalises ? sum(weights) + 1e-20 : 1);
    for (size_t s = 0; s < op.used; ++s) out[s] = static_cast<float>(weights[s] * factor);
}

void check(const ExpertMatmul& op) {
    expect_range("ExpertMatmul::experts", op.experts, 1, kMaxExperts);
    if (op.weights.scale != 1) fail("ExpertMatmul::weights has a scale, which only Matmul can apply");
    expect_multiple("ExpertMatmul::weights.rows", op.weights.rows, "the experts", op.experts);
    if (op.ids.empty()) expect_multiple("without ids, ExpertMatmul::used", op.used, "the experts", op.experts);
    expect_array_or_none("ExpertMatmul::bias", op.bias, {op.weights.rows});
    expect_array_or_none("ExpertMatmul::scales", op.scales, {op.experts});
    expect_array_or_none("ExpertMatmul::ids", op.ids, {op.rows, op.used});
    expect_array("ExpertMatmul::in", op.in, {op.rows, op.shared_input ? 1 : op.used, op.weights.columns});
    expect_array("ExpertMatmul::out", op.out, {op.rows, op.used, op.outputs()});
}

uint32_t expert_of(const ExpertMatmul& op, uint32_t slot) {
    return op.ids.empty() ? slot % op.used / (op.used / op.experts) : element<uint32_t>(op.ids, slot);
}

void compute_row(const ExpertMatmul& op, uint32_t row) {
    std::vector<float> weights(op.weights.columns);
    for (uint32_t slot = row * op.used; slot < (row + 1) * op.used; ++slot) {
        const uint32_t expert = expert_of(op, slot);
        const std::span<const float> in = row_of(op.in, op.shared_input ? row : slot, weights.size());
        const std::span<float> out = row_of(op.out, slot, op.outputs());
        std::ranges::fill(out, kNan);
        for (uint32_t n = 0; n < out.size() && expert < op.experts; ++n) {
            const uint32_t weight_row = expert * op.outputs() + n;
            op.weights.format->decode(row_of(op.weights, weight_row), weights);
            double total = 0;
            for (size_t i = 0; i < in.size(); ++i) total += double{in[i]} * weights[i];
            if (!op.scales.empty()) total *= element<float>(op.scales, expert);
            if (!op.bias.empty()) total += element<float>(op.bias, weight_row);
            out[n] = static_cast<float>(total);
        }
    }
}

void check(const SumExperts& op) {
    expect_array("SumExperts::weights", op.weights, {op.rows, op.used});
    expect_array("SumExperts::in", op.in, {op.rows, op.used, op.width});
    expect_array("SumExperts::out", op.out, {op.rows, op.width});
}

void compute_row(const SumExperts& op, uint32_t row) {
    const std::span<const float> weights = row_of(op.weights, row, op.used);
    const std::span<const float> in = row_of(op.in, row, uint64_t{op.used} * op.width);
    const std::span<float> out = row_of(op.out, row, op.width);
    for (size_t i = 0; i < op.width; ++i) {
        double total = op.residual ? out[i] : 0;
        for (size_t s = 0; s < op.used; ++s) total += double{weights[s]} * in[s * op.width + i];
        out[i] = static_cast<float>(total);
    }
}

}  // namespace vkserve::ops
