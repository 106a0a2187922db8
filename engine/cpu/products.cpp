#include "engine/cpu/products.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "engine/cpu/kernels.h"
#include "engine/ops/host_executor.h"

namespace vkserve::cpu {
namespace {

using namespace ops;

using Products = std::array<float, kTaskRows * kTaskOutputs>;

/// Copies `count` elements of a view's row, which starts at element `first`.
template <typename T>
void gather(const View& view, size_t first, size_t count, void* to) {
    const std::span<const T> from = elements<T>(view.data, first, (count - 1) * view.strides.column + 1);
    if (view.strides.column == 1) {
        std::memcpy(to, from.data(), from.size_bytes());
        return;
    }
    for (size_t i = 0; i < count; ++i) static_cast<T*>(to)[i] = from[i * view.strides.column];
}

/// `count` rows of `a` from element `first` on, one after another: where they are, or else in `scratch`.
const std::byte* dense_rows(const BatchedMatmul& op, size_t first, uint32_t count, std::vector<std::byte>& scratch) {
    const size_t row_bytes = op.format->row_bytes(op.columns);
    if (op.a.strides.column == 1 && op.a.strides.row == op.columns) {
        return elements<std::byte>(op.a.data, first * op.format->block_bytes, count * row_bytes).data();
    }
    scratch.resize(count * row_bytes);
    const auto gather_row = op.format == &formats::f32 ? gather<uint32_t> : gather<uint16_t>;
    for (size_t n = 0; n < count; ++n) {
        gather_row(op.a, first + n * op.a.strides.row, op.columns, &scratch[n * row_bytes]);
    }
    return scratch.data();
}

}  // namespace

size_t GatheredProducts::clear_inputs(size_t rows, uint32_t columns) {
    const size_t stride = round_up(columns, kInputPadding);
    inputs_.resize(std::max(inputs_.size(), rows * stride));
    for (size_t r = 0; r < rows; ++r) std::fill_n(inputs_.data() + r * stride + columns, stride - columns, 0.0F);
    return stride;
}

void GatheredProducts::compute(const BatchedMatmul& op) {
    const size_t stride = clear_inputs(size_t{op.batches.count()} * op.rows, op.columns);
    pool_.run(op.batches.count() * op.rows, [&](uint32_t row, uint32_t) {
        const size_t first = op.b.start(op.batches, row / op.rows) + row % op.rows * op.b.strides.row;
        gather<float>(op.b, first, op.columns, &inputs_[row * stride]);
    });

    const uint32_t strips = ceil_div(op.outputs, kTaskOutputs);
    const uint32_t bands = ceil_div(op.rows, kTaskRows);
    pool_.run(op.batches.count() * bands * strips, [&](uint32_t task, uint32_t thread) {
        const uint32_t first = task % strips * kTaskOutputs;
        const uint32_t band = task / strips % bands * kTaskRows;
        const uint32_t batch = task / strips / bands;
        const uint32_t outputs = std::min(kTaskOutputs, op.outputs - first);
        const uint32_t rows = std::min(kTaskRows, op.rows - band);
        const size_t first_row = size_t{batch} * op.rows + band;
        const size_t start = op.a.start(op.batches, batch) + first * op.a.strides.row;
        Products products;
        multiply({op.format, dense_rows(op, start, outputs, strips_[thread]), outputs, op.columns,
                  &inputs_[first_row * stride], rows, products.data(), deterministic_});
        for (size_t r = 0; r < rows; ++r) {
            std::copy_n(&products[r * kTaskOutputs], outputs, &row_of(op.out, first_row + r, op.outputs)[first]);
        }
    });
}

}  // namespace vkserve::cpu
