#pragma once

// The ops of a mixture-of-experts layer, which is a Matmul (the router), a Route and an ExpertBlock.
//
// Each row has `used` *slots*, one for each expert that it chose. The choice stays in a buffer, so the host never
// waits for it. See ops.h for the conventions, and for check() and compute_row().

#include <cstdint>
#include <optional>

#include "engine/ops/operands.h"
#include "engine/ops/rows.h"

namespace vkserve::ops {

inline constexpr uint32_t kMaxExperts = 1024;

enum class Gating : uint8_t { kSoftMax, kSigmoid };

/// Chooses each row's experts, and weighs them. The *scores* are the logits through the gating.
///
/// 1. Take the `used` largest, the largest first; of equals, the lower id. What is compared is the logits, or with a
///    selection bias, its sum with the scores (with the logits, if `gates_chosen`).
/// 2. Their weights are their scores, without the bias.
/// 3. If `renormalises`, divide the weights by their sum plus 1e-20. Multiply them by `scale`.
///
/// A row with a logit or a bias that is not finite gets the first experts, and weights of NaN.
struct Route {
    Gating gating = Gating::kSoftMax;
    bool gates_chosen = false;  // the gating comes after the choice, so a soft-max is over the chosen alone
    bool renormalises = false;
    float scale = 1;
    Region selection_bias;  // [experts], or empty
    Region logits;          // [rows][experts]
    Region ids;             // out: u32 [rows][used]
    Region weights;         // out: [rows][used]
    uint32_t rows = 0;
    uint32_t experts = 0;  // at most kMaxExperts
    uint32_t used = 0;
};

/// out[r][s] = the products of in[r][s] with the rows of expert ids[r][s], times that expert's scale, plus its bias.
/// An id that names no expert gives NaN.
///
/// Without ids, slot s takes expert s / (used / experts): a batched product with weights of any format.
struct ExpertMatmul {
    Matrix weights;            // [experts][outputs()][columns]
    Region bias;               // [experts][outputs()], or empty
    Region ids;                // u32 [rows][used], or empty
    bool shared_input = true;  // a row's slots all have one input
    Region in;                 // [rows][columns] if shared_input, otherwise [rows][used][columns]
    Region out;                // [rows][used][outputs()]
    uint32_t rows = 0;
    uint32_t experts = 0;  // at most kMaxExperts
    uint32_t used = 0;
    Region scales;  // [experts], or empty
    // Lets an executor round to 16 bits, as it does for Matmul, and so take its fastest kernels. Otherwise the op is in
    // single precision throughout.
    bool narrows = false;

    [[nodiscard]] uint32_t outputs() const { return weights.rows / experts; }
};

/// out[r] = the sum over s of weights[r][s] * in[r][s].
struct SumExperts {
    bool residual = false;  // add to `out`
    Region weights;         // [rows][used]
    Region in;              // [rows][used][width]
    Region out;             // [rows][width]
    uint32_t rows = 0;
    uint32_t used = 0;
    uint32_t width = 0;
};

/// One projection of every expert, as in ExpertMatmul.
struct ExpertWeights {
    Matrix matrix;
    Region bias;
    Region scales;
};

/// Takes each row through the feed-forward blocks of its experts, and sums their answers. It is the ops of parts_of(),
/// which a GPU can run together for a few rows: ExpertMatmul (gate and up), Glu, ExpertMatmul (down) and SumExperts.
struct ExpertBlock {
    ExpertWeights gate;
    std::optional<ExpertWeights> up;  // none: each expert of `gate` has its gate rows and then its up rows
    ExpertWeights down;
    Activation activation = Activation::kSilu;  // these three are as in Glu
    float limit = kNoLimit;
    float up_offset = 0;
    bool residual = false;  // add to `out`
    Region ids;             // u32 [rows][used]
    Region shares;          // [rows][used]: the weights of the sum
    Region in;              // [rows][width()]
    Region out;             // [rows][width()]; may be `in`
    // Working memory, which holds anything afterwards.
    Region products;  // [2][rows][used][hidden_width()]
    Region hidden;    // [rows][used][hidden_width()]
    Region answers;   // [rows][used][width()]
    uint32_t rows = 0;
    uint32_t experts = 0;
    uint32_t used = 0;

    [[nodiscard]] uint32_t width() const { return gate.matrix.columns; }
    [[nodiscard]] uint32_t hidden_width() const { return down.matrix.columns; }

    /// Calls `action` with the gate's, the up projection's if it has its own, and the down projection's.
    void for_each_weights(const auto& action) {
        action(gate);
        if (up) action(*up);
        action(down);
    }
};

void check(const Route& op);
void check(const ExpertMatmul& op);
void check(const SumExperts& op);

void compute_row(const Route& op, uint32_t row);
void compute_row(const ExpertMatmul& op, uint32_t row);
void compute_row(const SumExperts& op, uint32_t row);

/// The id in a slot, of an op in host memory. Slots are numbered through all the rows.
uint32_t expert_of(const ExpertMatmul& op, uint32_t slot);

}  // namespace vkserve::ops
