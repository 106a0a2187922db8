// The ops that an ExpertBlock stands for.

#include "engine/ops/checks.h"
#include "engine/ops/ops.h"

namespace vkserve::ops {
namespace {

/// The start of `region`, with `width` values for each slot.
Region slot_rows(const ExpertBlock& op, Region region, uint32_t width) {
    return region.first(sizeof(float) * op.rows * op.used * width);
}

ExpertMatmul projection_of(const ExpertBlock& op, const ExpertWeights& weights, bool shared_input, Region in,
                           Region out) {
    return {.weights = weights.matrix,
            .bias = weights.bias,
            .ids = op.ids,
            .shared_input = shared_input,
            .in = in,
            .out = out,
            .rows = op.rows,
            .experts = op.experts,
            .used = op.used,
            .scales = weights.scales,
            .narrows = true};
}

void expect_shape(std::string_view what, const Matrix& matrix, uint64_t rows, uint32_t columns) {
    if (matrix.rows != rows || matrix.columns != columns) {
        fail("{} is {} x {}, but must be {} x {}", what, matrix.rows, matrix.columns, rows, columns);
    }
}

}  // namespace

std::vector<Op> parts_of(const ExpertBlock& op) {
    if (op.rows == 0) return {};
    const uint32_t inner = op.hidden_width();
    const uint32_t stride = op.up ? inner : 2 * inner;
    expect_shape("ExpertBlock::gate", op.gate.matrix, uint64_t{op.experts} * stride, op.width());
    if (op.up) expect_shape("ExpertBlock::up", op.up->matrix, op.gate.matrix.rows, op.width());
    expect_shape("ExpertBlock::down", op.down.matrix, uint64_t{op.experts} * op.width(), inner);
    expect_array("ExpertBlock::ids", op.ids, {op.rows, op.used});
    expect_array("ExpertBlock::products", op.products, {2, op.rows, op.used, inner});

    const Region gate = slot_rows(op, op.products, stride);
    const uint64_t to_up = op.up ? gate.bytes : sizeof(float) * inner;
    const Region up = op.products.slice(to_up, slot_rows(op, op.products, 2 * inner).bytes - to_up);
    std::vector<Op> parts{projection_of(op, op.gate, true, op.in, gate)};
    if (op.up) parts.emplace_back(projection_of(op, *op.up, true, op.in, up));
    parts.emplace_back(Glu{.activation = op.activation,
                           .limit = op.limit,
                           .up_offset = op.up_offset,
                           .gate = gate,
                           .up = up,
                           .out = op.hidden,
                           .rows = op.rows * op.used,
                           .width = inner,
                           .stride = stride});
    parts.emplace_back(projection_of(op, op.down, false, op.hidden, op.answers));
    parts.emplace_back(SumExperts{.residual = op.residual,
                                  .weights = op.shares,
                                  .in = op.answers,
                                  .out = op.out,
                                  .rows = op.rows,
                                  .used = op.used,
                                  .width = op.width()});
    for (const Op& part : parts) std::visit([](const auto& one) { check_row_by_row(one); }, part);
    return parts;
}

}  // namespace vkserve::ops
