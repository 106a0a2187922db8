#include "engine/ops/products.h"

#include <cmath>

#include "engine/ops/checks.h"
#include "engine/ops/host_executor.h"

namespace vkserve::ops {
namespace {

void check_view(std::string_view what, const BatchedMatmul& op, const View& view, uint32_t rows,
                uint32_t element_bytes) {
    expect_multiple("BatchedMatmul::batches.outer", op.batches.outer, "an operand's", view.batches.outer);
    expect_multiple("BatchedMatmul::batches.inner", op.batches.inner, "an operand's", view.batches.inner);
    const View::Strides& strides = view.strides;
    const double last = view.first + (view.batches.outer - 1.0) * strides.outer +
                        (view.batches.inner - 1.0) * strides.inner + (rows - 1.0) * strides.row +
                        (op.columns - 1.0) * strides.column;
    expect_bytes(what, view.data, 4 * std::ceil((last + 1) * element_bytes / 4));  // a shader reads whole words
}

}  // namespace

void check(const BatchedMatmul& op) {
    if (op.format != &formats::f32 && op.format != &formats::f16 && op.format != &formats::bf16) {
        fail("BatchedMatmul::format is {}, but must be F32, F16 or BF16",
             op.format != nullptr ? op.format->name : "missing");
    }
    expect_range("BatchedMatmul::columns", op.columns, 1, 1U << 29);
    expect_array("BatchedMatmul::out", op.out, {op.batches.outer, op.batches.inner, op.rows, op.outputs});
    check_view("BatchedMatmul::a", op, op.a, op.outputs, op.format->block_bytes);
    check_view("BatchedMatmul::b", op, op.b, op.rows, sizeof(float));
}

void compute_row(const BatchedMatmul& op, uint32_t row) {
    for (uint32_t batch = 0; batch < op.batches.count(); ++batch) {
        const std::span<float> out = row_of(op.out, uint64_t{batch} * op.rows + row, op.outputs);
        const uint64_t b_row = op.b.start(op.batches, batch) + row * op.b.strides.row;
        for (uint32_t n = 0; n < op.outputs; ++n) {
            const uint64_t a_row = op.a.start(op.batches, batch) + n * op.a.strides.row;
            double total = 0;
            for (uint64_t i = 0; i < op.columns; ++i) {
                float a = 0;
                const auto bits = row_of<std::byte>(op.a.data, a_row + i * op.a.strides.column, op.format->block_bytes);
                op.format->decode(bits.data(), {&a, 1});
                total += double{a} * element<float>(op.b.data, b_row + i * op.b.strides.column);
            }
            out[n] = static_cast<float>(total);
        }
    }
}

}  // namespace vkserve::ops
