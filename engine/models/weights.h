#pragma once

// A model's weights, first as its files store them and then as an executor holds them.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/ops/ops.h"
#include "engine/quant/format.h"

namespace vkserve::models {

/// Weights [rows][columns], in a mapped file.
struct StoredMatrix {
    const Format* format = nullptr;
    uint32_t rows = 0;
    uint32_t columns = 0;
    std::span<const std::byte> data;
    float scale = 1;  // of all its values, as NVFP4 checkpoints have
};

/// A vector that the model lacks is empty.
template <typename Matrix, typename Vector>
struct Layer {
    Vector attention_norm;
    Matrix query, key, value;
    Vector qkv_bias;
    Vector query_norm, key_norm;
    Matrix attention_output;
    Vector attention_output_bias;
    Vector ffn_norm;
    Matrix gate, up;
    Vector gate_up_bias;
    Matrix down;
    Vector down_bias;

    [[nodiscard]] std::array<Matrix, 7> matrices() const {
        return {query, key, value, attention_output, gate, up, down};
    }

    /// Whether ops::Epilogue::kSiluGate can join the gate and the up projection.
    [[nodiscard]] bool has_plain_gate() const { return gate.format == up.format && gate_up_bias.empty(); }
};

using StoredLayer = Layer<StoredMatrix, std::vector<float>>;
using LoadedLayer = Layer<ops::Matrix, ops::Region>;

struct StoredWeights {
    StoredMatrix embeddings;
    std::vector<StoredLayer> layers;
    std::vector<float> output_norm;
    std::optional<StoredMatrix> output;  // absent: tied to the embeddings

    [[nodiscard]] const StoredMatrix& head() const { return output ? *output : embeddings; }
};

}  // namespace vkserve::models
