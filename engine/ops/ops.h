#pragma once

// The stages of a model. An op is a plain struct that names the memory it reads and writes; ops/reference
// says exactly what each one computes. Arrays are dense and row-major, and hold f32 unless a comment differs.
// A "row" of activations is one token of a step.
//
// Further families have a header each. There, check(op) fails with the cause unless the op's sizes agree with each
// other and with its regions, and compute_row(op, row) is the reference for one row of an op in host memory.

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "engine/base/sampling.h"
#include "engine/base/token.h"
#include "engine/ops/attention.h"
#include "engine/ops/delta.h"
#include "engine/ops/experts.h"
#include "engine/ops/image.h"
#include "engine/ops/operands.h"
#include "engine/ops/products.h"
#include "engine/ops/rows.h"

namespace vkserve::ops {

/// In a list of tokens, stands for `latest[slot]`: a token that was drawn but has not reached the host yet.
constexpr Token latest_of(uint32_t slot) { return -1 - static_cast<Token>(slot); }

/// out[r] = table[tokens[r]]. An entry of `latest` that is negative reads as token 0.
struct Embed {
    Matrix table;
    Region tokens;  // Token [rows]; may use latest_of()
    Region latest;  // Token [slots]
    Region out;     // [rows][table.columns]
    uint32_t rows = 0;
};

/// out[r] = norm(in[picks[r]])
struct Norm {
    std::optional<RmsNorm> norm;  // none: the rows are only picked
    Region in;                    // [any][width]
    Region picks;                 // u32 [rows]; empty: row r
    Region out;                   // [rows][width]
    uint32_t rows = 0;
    uint32_t width = 0;
};

enum class Epilogue : uint8_t {
    kStore,     // out = product + bias
    kResidual,  // out += product + bias
    kSiluGate,  // out = silu(first segment) * second segment; two segments of one format and shape, and no bias
    kGeluGate,  // the same with Activation::kGelu
};

constexpr bool is_gate(Epilogue epilogue) { return epilogue == Epilogue::kSiluGate || epilogue == Epilogue::kGeluGate; }

/// The products of each row with the segments' rows, side by side, through an epilogue. `in` and `out` are disjoint.
struct Matmul {
    std::vector<Matrix> segments;  // with equal columns
    std::optional<RmsNorm> norm;   // applied to `in` first
    Region bias;                   // [out_width()], or empty
    Epilogue epilogue = Epilogue::kStore;
    Region in;   // [rows][columns()]
    Region out;  // [rows][out_width()]
    uint32_t rows = 0;

    [[nodiscard]] uint32_t columns() const { return segments.front().columns; }
    [[nodiscard]] uint32_t out_width() const {
        uint32_t width = 0;
        for (const Matrix& segment : segments) width += segment.rows;
        return is_gate(epilogue) ? width / 2 : width;
    }
};

/// The orthogonal Walsh-Hadamard transform of each block of each row, in place. It is its own inverse.
/// Within a block, out[i] = sum over j of in[j] * (-1)^popcount(i & j) / sqrt(block).
struct Hadamard {
    Region data;  // [rows][width]
    uint32_t rows = 0;
    uint32_t width = 0;
    uint32_t block = 0;  // a power of two from 2 to 256 that divides the width
};

/// The settings of one row of Sample. `first_bias`, `first_recent` and `first_mask` index the op's lists.
struct Draw {
    float temperature;
    uint32_t top_k;
    float top_p;
    float min_p;
    float repeat_penalty;
    float frequency_penalty;
    float presence_penalty;
    uint32_t key_low;  // 64 well-mixed bits, a function of the seed and the position
    uint32_t key_high;
    uint32_t first_bias;
    uint32_t bias_count;
    uint32_t first_recent;
    uint32_t recent_count;
    uint32_t slot;  // the entry of `latest` that receives the token; differs from row to row
    uint32_t first_mask;
    uint32_t mask_words;  // of a TokenMask; 0: every token is allowed
};

/// What Sample gives for a row that holds a NaN or an infinity.
inline constexpr Token kNonFiniteLogits = -1;

/// Draws one token for each row of logits, which stay unchanged.
///
/// 1. Add the bias, taken as at least -1e30.
/// 2. For a token that is n > 0 times among the recent ones, divide a positive logit by repeat_penalty and multiply
///    any other by it, then subtract n * frequency_penalty + presence_penalty. A token that the mask
///    leaves out gets the lowest float instead, which is below that of any bias.
/// 3. With temperature <= 0 or top_k == 1, take the largest logit; of equals, the lower id.
/// 4. Otherwise keep the top_k largest (0: all); of those, the fewest largest whose share of the kept probability
///    reaches top_p; of those, the ones at least min_p times as likely as the best. Equal logits stay or go together.
/// 5. Take the largest (logit - best) / temperature - ln(-ln(1 - u)), which draws from the soft-max without sorting.
///    u = min((h / 2 + 0.5) / 2^31, 1 - 2^-24) with h = mix(mix(token ^ key_low) + key_high), where mix(x) is
///    x ^= x >> 16, x *= 0x7feb352d, x ^= x >> 15, x *= 0x846ca68b, x ^= x >> 16.
struct Sample {
    Region logits;  // [rows][vocabulary]
    Region draws;   // Draw [rows]
    Region biases;  // LogitBias []
    Region recent;  // Token []; may use latest_of() for the row's own slot
    Region latest;  // in and out: Token [slots]
    Region out;     // Token [rows]
    uint32_t rows = 0;
    uint32_t vocabulary = 0;
    Region masks;  // u32 []
};

/// The log probabilities of each row's chosen token and of its most likely ones.
/// The entry of a row whose token is negative holds anything.
struct Score {
    Region logits;  // [rows][vocabulary]
    Region chosen;  // Token [rows]
    Region out;     // Logprobs [rows]
    uint32_t rows = 0;
    uint32_t vocabulary = 0;
};

using Op = std::variant<Embed, Norm, Matmul, Glu, Hadamard, RotateAndCache, Attention, Sample, Score, GetRows, SetRows,
                        LayerNorm, SoftMax, TopK, BatchedMatmul, Route, ExpertMatmul, SumExperts, Im2Col, Conv2d,
                        Pool2d, Blend, DeltaNet, ExpertBlock>;

/// Checks the block, and gives the ops that define it.
std::vector<Op> parts_of(const ExpertBlock& op);

/// The ops that have a check() and a compute_row(). One without rows does nothing, and is not checked.
template <typename T>
concept RowByRow = requires(const T& op) {
    check(op);
    compute_row(op, op.rows);
};

template <typename T>
void check_row_by_row(const T& op) {
    if constexpr (RowByRow<T>) {
        if (op.rows > 0) check(op);
    }
}

}  // namespace vkserve::ops
