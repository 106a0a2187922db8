#pragma once

// Ops that work on one row at a time. See ops.h for the conventions, and for check() and compute_row().

#include <cstdint>
#include <limits>
#include <optional>

#include "engine/ops/cache.h"
#include "engine/ops/operands.h"

namespace vkserve::ops {

/// Rows that ops can write, which those of a Matrix are not. Each is a cell of layout(), or else plain floats.
struct Table {
    std::optional<CacheType> type;  // none: f32
    Region data;                    // aligned to 16 bytes
    uint32_t rows = 0;
    uint32_t width = 0;  // a multiple of kCacheBlock for the quantized types

    /// An odd row of 16-bit values ends with a zero, so that no two rows share a word.
    [[nodiscard]] CacheLayout layout() const { return {type.value(), round_up(width, 2)}; }
    [[nodiscard]] uint64_t bytes() const {
        return type ? ceil_div(rows, kPageTokens) * layout().slab_bytes() : uint64_t{rows} * width * sizeof(float);
    }
};

/// out[r] = table[indices[r]]. An index outside the table gives a row of NaN.
struct GetRows {
    Table table;
    Region indices;  // u32 [rows]
    Region out;      // [rows][table.width]
    uint32_t rows = 0;
};

/// table[indices[r]] = in[r], encoded as CacheType says. An index outside the table drops its row; the others must
/// all differ.
struct SetRows {
    Table table;
    Region indices;  // u32 [rows]
    Region in;       // [rows][table.width]
    uint32_t rows = 0;
};

/// (x - mean) / sqrt(variance + epsilon) * weight + bias
struct LayerNorm {
    Region weight;  // [width], or empty
    Region bias;    // [width], or empty
    float epsilon = 0;
    Region in;   // [rows][width]
    Region out;  // [rows][width]; may be `in`
    uint32_t rows = 0;
    uint32_t width = 0;
};

/// cap((norm(in) * row_scales[row] * in_scale + addend) * scale), for each head of each row. Any part may be absent.
/// Where an input is not finite, neither is the result.
///
/// This is the small arithmetic between products: a norm before a residual, a scale on embeddings, a cap on logits.
struct Blend {
    std::optional<RmsNorm> norm;  // over each head; its weight may be empty
    Region row_scales;            // [rows], or empty
    float in_scale = 1;
    float scale = 1;
    float soft_cap = 0;  // unless 0, x becomes soft_cap * tanh(x / soft_cap)
    Region in;           // [rows][heads][width], with `stride` values from a row to the next
    Region addend;       // the same, or empty
    Region out;          // the same; may be either of them. What lies between its rows is left alone.
    uint32_t rows = 0;
    uint32_t heads = 1;
    uint32_t width = 0;
    uint32_t stride = 0;
};

/// The soft-max of in * scale + mask. The rows are [any][heads][queries].
///
/// A score of minus infinity gives 0, even if the whole row is so. Under a mask of minus infinity, `in` may hold
/// anything. A sink is one more score, unscaled, whose share is dropped.
struct SoftMax {
    float scale = 1;
    Region mask;   // [queries][width], or empty
    Region sinks;  // [heads], or empty
    Region in;     // [rows][width]
    Region out;    // [rows][width]; may be `in`
    uint32_t rows = 0;
    uint32_t width = 0;
    uint32_t heads = 1;
    uint32_t queries = 1;
};

enum class Activation : uint8_t {
    kSilu,       // x * sigmoid(x)
    kGelu,       // x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2
    kGeluErf,    // x * (1 + erf(x / sqrt(2))) / 2
    kGeluQuick,  // x * sigmoid(1.702 * x)
    kRelu,
    kSigmoid,
};

double activate(Activation activation, double x);

inline constexpr float kNoLimit = std::numeric_limits<float>::max();

/// activation(min(gate, limit)) * (clamp(up, -limit, limit) + up_offset), or the first factor alone if `up` is empty.
/// Where an input is not finite, neither is the result.
///
/// kSilu makes SwiGLU, the GELUs GEGLU and kRelu ReGLU. gpt-oss has kGeluQuick, a limit of 7 and an offset of 1.
struct Glu {
    Activation activation = Activation::kSilu;
    float limit = kNoLimit;
    float up_offset = 0;
    Region gate;  // [rows][width], with `stride` values from a row to the next
    Region up;    // the same with `up_stride`, or empty
    Region out;   // [rows][width]; may be either of them, if its stride is the width
    uint32_t rows = 0;
    uint32_t width = 0;
    uint32_t stride = 0;
    uint32_t up_stride = 0;  // 0: `stride`

    [[nodiscard]] uint32_t stride_of_up() const { return up_stride > 0 ? up_stride : stride; }
};

inline constexpr uint32_t kMaxTopK = 512;

/// The k largest values of each row, the largest first; of equals, the lower index. NaN is above all numbers.
struct TopK {
    Region in;       // [rows][width]
    Region indices;  // out: u32 [rows][k]
    Region values;   // out: [rows][k], or empty
    uint32_t rows = 0;
    uint32_t width = 0;
    uint32_t k = 0;  // at most the width and kMaxTopK
};

void check(const GetRows& op);
void check(const SetRows& op);
void check(const LayerNorm& op);
void check(const Blend& op);
void check(const SoftMax& op);
void check(const Glu& op);
void check(const TopK& op);

void compute_row(const GetRows& op, uint32_t row);
void compute_row(const SetRows& op, uint32_t row);
void compute_row(const LayerNorm& op, uint32_t row);
void compute_row(const Blend& op, uint32_t row);
void compute_row(const SoftMax& op, uint32_t row);
void compute_row(const Glu& op, uint32_t row);
void compute_row(const TopK& op, uint32_t row);

}  // namespace vkserve::ops
