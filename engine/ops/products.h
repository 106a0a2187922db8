#pragma once

// Products of activations with activations. See ops.h for the conventions, and for check() and compute_row().

#include <cstdint>

#include "engine/ops/operands.h"

namespace vkserve::ops {

/// Two batch dimensions. Batch b is (b / inner, b % inner).
struct Batches {
    uint32_t outer = 1;
    uint32_t inner = 1;

    [[nodiscard]] uint32_t count() const { return outer * inner; }
};

/// An array [outer][inner][rows][columns] whose elements lie in any order. Distances are in elements, and may be 0.
struct View {
    struct Strides {
        uint32_t outer, inner, row, column;
    };

    Region data;
    uint32_t first = 0;
    Strides strides{};
    Batches batches;

    /// The element where this operand's matrix starts for one batch of a result. Along an axis on which the result
    /// has n times the batches, each of the operand's serves n neighbours, as a KV head serves query heads.
    [[nodiscard]] uint32_t start(Batches result, uint32_t batch) const {
        return first + batch / result.inner / (result.outer / batches.outer) * strides.outer +
               batch % result.inner / (result.inner / batches.inner) * strides.inner;
    }
};

/// In each batch, out[r][n] = the product of row r of `b` with row n of `a`.
struct BatchedMatmul {
    const Format* format = nullptr;  // of `a`: F32, F16 or BF16, as plain arrays. The others are f32.
    View a;                          // [a.batches][outputs][columns]
    View b;                          // [b.batches][rows][columns]
    Region out;                      // [batches][rows][outputs]
    Batches batches;                 // on each axis, a multiple of both operands'
    uint32_t rows = 0;
    uint32_t outputs = 0;
    uint32_t columns = 0;
};

void check(const BatchedMatmul& op);

/// That row of every batch.
void compute_row(const BatchedMatmul& op, uint32_t row);

}  // namespace vkserve::ops
