#pragma once

// Products of quantized weights with inputs that are rounded to 16-bit integers.
//
// A *span* is 256 columns, whose products are summed as 32-bit integers. The squares of either operand's codes add up
// to less than 2^31, so by the Cauchy-Schwarz inequality no such sum can overflow.
// Rounding takes powers of two as scales, so it leaves small whole numbers exact.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/quant/format.h"

namespace vkserve::cpu {

inline constexpr uint32_t kSpanColumns = 256;
inline constexpr uint32_t kRunColumns = 64;
inline constexpr uint32_t kSumColumns = 16;

/// Where a span keeps a column's code. Each *run* has its even columns first and then its odd ones, which is how a
/// mask and a shift split a vector of weights' bytes into 16-bit lanes.
constexpr size_t place_of(size_t column) {
    return column - column % kRunColumns + column % 2 * (kRunColumns / 2) + column % kRunColumns / 2;
}

/// value = scale * code
struct alignas(64) InputSpan {
    std::array<int16_t, kSpanColumns> codes;             // by place_of(); zero past the end of the row
    std::array<float, kSpanColumns / kSumColumns> sums;  // of neighbouring codes, for weights with an offset
    float scale;                                         // NaN if any value is not finite
};

void round_inputs(std::span<const float> row, InputSpan* spans);

/// For a few rows of input: weights are decoded in registers. A row's sums do not depend on the other rows.
struct DotTask {
    const Format* format;      // one that has_integer_dots()
    const std::byte* weights;  // [outputs][columns], in file order
    uint32_t outputs;          // at most kTaskOutputs
    uint32_t columns;
    const InputSpan* inputs;  // [rows][spans]
    uint32_t rows;
    float* products;  // out: [rows][kTaskOutputs]
};
bool has_integer_dots(const Format& format);
void multiply_dots(const DotTask& task);

inline constexpr uint32_t kTileInputs = 32;
inline constexpr uint32_t kTileOutputs = 64;

/// One span of kTileInputs rows, transposed so that each lane of a vector belongs to one row.
struct alignas(64) InputTile {
    std::array<std::array<int32_t, kTileInputs>, kSpanColumns / 2> pairs;  // of codes, in the spans' order
    std::array<float, kTileInputs> scales;
};

/// Takes `rows` spans that are `stride` apart. Further lanes repeat the last row.
void transpose_inputs(const InputSpan* spans, size_t stride, uint32_t rows, InputTile& tile);

/// For many rows of input and any format: the weights of each span are decoded once, and rounded to a common scale.
struct TileTask {
    const Format* format;
    const std::byte* weights;  // [outputs][columns], in file order
    uint32_t outputs;          // at most kTileOutputs
    uint32_t columns;
    const InputTile* tiles;  // [spans][tile_stride]
    uint32_t tile_stride;
    uint32_t rows;
    float* products;  // out: [rows, padded to a multiple of kTileInputs][kTileOutputs], aligned to 64 bytes
};
void multiply_tiles(const TileTask& task);

}  // namespace vkserve::cpu
