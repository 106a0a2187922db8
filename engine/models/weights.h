#pragma once

// A model's weights, as its files store them. Whatever a model lacks is empty.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "engine/ops/ops.h"

namespace vkserve::models {

using Bytes = std::vector<std::byte>;
using Vector = std::vector<float>;

/// Weights [rows][columns].
struct StoredMatrix {
    const Format* format = nullptr;
    uint32_t rows = 0;
    uint32_t columns = 0;
    std::span<const std::byte> data;  // in a mapped file
    float scale = 1;                  // of all its values, as NVFP4 checkpoints have
    std::function<Bytes()> make;      // in place of `data`, if no file has them in this form

    [[nodiscard]] uint64_t bytes() const { return rows * format->row_bytes(columns); }

    /// The weights. Any that have to be made are kept in `room`.
    std::span<const std::byte> read(Bytes& room) const {
        if (!make) return data;
        room = make();
        return room;
    }
};

/// The weights of one ops::Matmul.
struct Projection {
    Vector norm;  // of its input
    std::vector<StoredMatrix> segments;
    Vector bias;
    ops::Epilogue epilogue = ops::Epilogue::kStore;  // or a gate, if that will do for a gate and an up projection
    std::vector<Projection> adapter;                 // to a low rank and back, which adds to the result

    [[nodiscard]] bool empty() const { return segments.empty(); }
    [[nodiscard]] bool joins_gate() const { return is_gate(epilogue); }
    [[nodiscard]] uint32_t inputs() const { return empty() ? 0 : segments.front().columns; }
    [[nodiscard]] uint32_t outputs() const;
    [[nodiscard]] uint64_t bytes() const;
};

/// See ops::ExpertWeights.
struct ExpertProjection {
    StoredMatrix weights;
    Vector bias;
    Vector scales;
};

struct Experts {
    Projection router;
    Vector norm;
    std::vector<ExpertProjection> gate_up;  // the two, or one in which each expert has its gate and then its up rows
    ExpertProjection down;
    // How the layer's plain feed-forward block joins them: through a sigmoid, or with a norm after each.
    Projection dense_gate;
    Vector dense_norm, sum_norm;
};

/// In an encoder, a layer norm after a residual. Otherwise, an RMS norm before one.
struct ClosingNorm {
    Vector weight;
    Vector bias;
};

/// See ops::DeltaNet.
struct DeltaWeights {
    Vector taps, decays, step_bias, norm;
};

/// How a layer takes in its own embedding of a token.
struct LayerInputGate {
    Projection gate, output;
    ClosingNorm closing;
};

struct StoredLayer {
    Projection input;  // to the queries, keys and values, or to a delta net's input
    Vector query_norm, key_norm, sinks;
    DeltaWeights delta;
    Projection output_gate;  // whose sigmoid multiplies the result of attention
    Projection output;
    ClosingNorm after_mixing;
    Projection gate_up, down;  // an encoder has no gate
    std::optional<Experts> experts;
    ClosingNorm after_feed_forward;
    LayerInputGate layer_input;
    float scale = 1;  // of the residual stream, after the last closing norm

    /// Those that are not empty, and their adapters.
    [[nodiscard]] std::vector<const Projection*> projections() const;
    [[nodiscard]] std::vector<const ExpertProjection*> expert_projections() const;
    /// Those that are in neither kind of projection.
    [[nodiscard]] std::vector<const Vector*> vectors() const;
};

/// A token's embedding for each layer has a part from a table, and one from its usual embedding.
struct LayerInputs {
    StoredMatrix table;
    Projection projection;
    Vector norm;
};

/// What an encoder adds to a token's embedding.
struct Positions {
    StoredMatrix table;  // [2][context]: for the first text of a pair, and for the second
    ClosingNorm closing;
};

/// The score of a pair of texts is score . tanh(pooler * state + pooler_bias) + score_bias, from the first token.
struct Ranker {
    Vector pooler;  // [width][width]
    Vector pooler_bias, score;
    float score_bias = 0;

    [[nodiscard]] float operator()(std::span<const float> state) const;
};

/// A layer for multi-token prediction. From the model's normed last state at a position and the token after it, it
/// gives a state from which the model's own head tells the token after that. Its own normed state can go in again.
struct Predictor {
    Vector token_norm, state_norm;
    Projection join;  // of the token's embedding and the state, side by side, each after its norm
    StoredLayer layer;
    Vector output_norm;
};

struct StoredWeights {
    StoredMatrix embeddings;
    std::optional<Positions> positions;
    std::optional<LayerInputs> layer_inputs;
    std::vector<StoredLayer> layers;
    Vector output_norm;
    std::optional<StoredMatrix> output;  // absent: tied to the embeddings, or the model is an encoder
    std::optional<Ranker> ranker;
    std::optional<Predictor> predictor;

    [[nodiscard]] const StoredMatrix& head() const { return output ? *output : embeddings; }
};

}  // namespace vkserve::models
