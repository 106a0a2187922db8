// Cases for ExpertBlock. Its parts have cases of their own, so these are mostly for the kernels that take few slots.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/ops/cases/trial.h"
#include "engine/ops/cases/weights.h"

namespace vkserve::ops {
namespace {

ExpertWeights make_projection(const BlockShape& shape, const Format& format, uint32_t outputs, uint32_t columns,
                              Trial& trial, Random& random) {
    const uint32_t rows = shape.experts * outputs;
    const float deviation = 1 / std::sqrt(static_cast<float>(columns));
    return {trial.load(format, rows, columns, random_weights(format, size_t{rows} * columns, deviation, random)),
            trial.input(random.normals(shape.bias ? rows : 0, 0.5F)),
            trial.input(random.normals(shape.scales ? shape.experts : 0, 0.25F, 1.5F))};
}

/// The limit clips about a tenth of the products.
ExpertBlock make_block(const BlockShape& shape, Trial& trial, Random& random) {
    const uint32_t inner = shape.hidden_width;
    ExpertBlock op{.activation = shape.activation,
                   .limit = 2,
                   .up_offset = 0.5F,
                   .residual = shape.residual,
                   .rows = shape.rows,
                   .experts = shape.experts,
                   .used = shape.used};
    op.gate = make_projection(shape, *shape.gate, shape.joined ? 2 * inner : inner, shape.width, trial, random);
    if (!shape.joined) op.up = make_projection(shape, *shape.gate, inner, shape.width, trial, random);
    op.down = make_projection(shape, *shape.down, shape.width, inner, trial, random);

    std::vector<uint32_t> ids;
    for (uint32_t r = 0; r < shape.rows; ++r) {
        std::ranges::copy_n(random.permutation(shape.experts).begin(), shape.used, std::back_inserter(ids));
    }
    if (shape.bad_id) ids.back() = shape.experts;
    op.ids = trial.input(ids);
    op.shares = trial.input(random.normals(ids.size(), 0.2F, 0.6F));
    const size_t values = size_t{shape.rows} * shape.width;
    op.out = trial.updated(random.normals(values));
    op.in = shape.residual ? trial.input(random.normals(values)) : op.out;
    op.products = trial.output(2 * ids.size() * inner);
    op.hidden = trial.output(ids.size() * inner);
    op.answers = trial.output(ids.size() * shape.width);
    return op;
}

}  // namespace

Case expert_block_case(const BlockShape& shape) {
    const std::string name = fmt::format(
        "{} x{} then {} x{}, {} rows, {} of {} experts, activation {}{}{}{}{}{}", shape.gate->name, shape.width,
        shape.down->name, shape.hidden_width, shape.rows, shape.used, shape.experts, static_cast<int>(shape.activation),
        shape.joined ? ", joined" : "", shape.bias ? ", bias" : "", shape.scales ? ", scales" : "",
        shape.residual ? ", residual" : "", shape.bad_id ? ", a bad id" : "");
    const Setup setup = [shape](Trial& trial, Random& random) { return make_block(shape, trial, random); };
    return make_case("MOE_BLOCK", name, kNarrowedTolerance, setup, by_rows(shape.width));
}

void add_expert_block_cases(std::vector<Case>& cases) {
    using enum Activation;
    const auto add = [&](const BlockShape& shape) { cases.push_back(expert_block_case(shape)); };
    for (const Format* format : all_formats()) {
        const uint32_t width = round_up(288U, format->block_values);
        add({.gate = format, .down = format, .width = width, .hidden_width = width});
    }
    const BlockShape mixed{.gate = &formats::q4_0, .down = &formats::q8_0, .width = 288, .hidden_width = 96};
    for (BlockShape shape : {BlockShape{}, mixed}) {
        for (const uint32_t rows : {1, 2, 3, 19}) {  // from 3 on, the parts
            shape.rows = rows;
            shape.bad_id = rows == 2 || rows == 19;
            for (const bool plain : {false, true}) {
                shape.joined = plain;
                shape.scales = shape.residual = !plain;
                shape.bias = !plain || rows == 1;
                add(shape);
            }
        }
    }
    add({.rows = 1, .experts = 9, .used = 8, .activation = kGelu});
    add({.rows = 9, .experts = 10, .used = 1, .activation = kGeluQuick});
    add({.rows = 1, .experts = 34, .used = 33});  // too many for a workgroup
    add({.width = 43, .hidden_width = 27});       // no whole tiles
}

}  // namespace vkserve::ops
