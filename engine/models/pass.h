#pragma once

// What the blocks of the forward pass share: the ops so far, the rows that are left, and the common ops.

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/models/forward.h"

namespace vkserve::models {

/// `count` entries of an array, from entry `first` on; an entry is `width` values of T.
template <typename T = float>
ops::Region entries(ops::Region array, uint32_t first, uint32_t count, uint32_t width = 1) {
    const uint64_t entry_bytes = width * sizeof(T);
    return array.slice(first * entry_bytes, count * entry_bytes);
}

/// All but the first `values` floats.
inline ops::Region after(ops::Region array, uint64_t values) {
    return array.slice(values * sizeof(float), array.bytes - values * sizeof(float));
}

/// Ops over some rows, with a part's weights.
struct OpList {
    const LoadedPart& part;
    float norm_epsilon;
    uint32_t rows;
    std::vector<ops::Op> ops;

    void add(ops::Op op) { ops.push_back(std::move(op)); }

    [[nodiscard]] ops::Region all_rows(ops::Region buffer, uint32_t width) const {
        return entries(buffer, 0, rows, width);
    }

    [[nodiscard]] const ops::Matrix& loaded(const StoredMatrix& matrix) const { return part.matrices.at(&matrix); }
    [[nodiscard]] ops::Region loaded(const Vector& vector) const {
        return vector.empty() ? ops::Region{} : part.vectors.at(&vector);
    }
    [[nodiscard]] std::optional<ops::RmsNorm> norm(const Vector& weight) const {
        if (weight.empty()) return std::nullopt;
        return ops::RmsNorm{loaded(weight), norm_epsilon};
    }

    /// Multiplies the first rows of one buffer into those of another, and returns the latter.
    ops::Region project(const Projection& projection, ops::Region from, ops::Region to, bool accumulates = false);
};

struct Pass : OpList {
    const Hyperparameters& hyper;
    const Workspace& work;
    const StepShape& shape;
    const StepInputs& inputs;
    ops::Region residual_buffer;  // changes, as `rows` does, when the pass drops the rows that do not draw

    [[nodiscard]] ops::Region residual() const { return all_rows(residual_buffer, hyper.width); }

    /// Embeds the rows' tokens into the start of a buffer, and returns that.
    ops::Region look_up(const StoredMatrix& table, ops::Region tokens, ops::Region to);

    /// Adds a Blend over whole rows of the residual stream's width.
    void blend(ops::Blend op);

    /// Adds a block's result to the residual stream, with its norm, and then scales the sum.
    void join(ops::Region result, const ClosingNorm& closing, float scale = 1);
    /// The same, for a result that is still to be projected.
    void project_and_join(const Projection& projection, ops::Region from, const ClosingNorm& closing, float scale = 1);
};

/// Attention, or the delta net, from the residual stream to Workspace::attended. With `caches_only`, it may stop once
/// later steps have all that they need.
void mix_positions(Pass& pass, const LayerShape& shape, const StoredLayer& weights, const LoadedPart::Memory& memory,
                   bool caches_only);

/// From the result of mix_positions(), for the rows that are left, to the residual stream.
void join_mixed(Pass& pass, const LayerShape& shape, const StoredLayer& weights, ops::Region mixed);

/// The rest of a layer.
void feed_forward(Pass& pass, uint32_t layer, const StoredLayer& weights);

/// After a step's draws, with all its rows in the residual stream: fills the Predictor's cache, and keeps the states of
/// the rows that drew.
void follow_with_predictor(Pass& pass, const StoredWeights& weights);

/// Phase::kPrediction, up to the normed states that the head takes. Returns those.
ops::Region predict(Pass& pass, const StoredWeights& weights);

}  // namespace vkserve::models
