#pragma once

// An image encoder, with the layers that lead from it into a language model: what --mmproj names.

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "engine/files/tensor_set.h"
#include "engine/images/recipe.h"
#include "engine/images/tile.h"
#include "engine/models/weights.h"

namespace vkserve::models {

/// With a bias a layer norm, and otherwise an RMS norm. It spans as many values as it has weights, which may be none.
struct ImageNorm {
    Vector weight;
    Vector bias;
};

struct ImageLayer {
    ImageNorm before_mixing;
    Projection input, output;
    ImageNorm before_feed_forward;
    Projection gate_up, down;
    bool windowed = false;  // attention stays within each window; otherwise within each tile

    [[nodiscard]] bool has_gate() const { return gate_up.outputs() > down.inputs(); }
};

/// Makes a token's embedding from the rows of its patches.
struct Merger {
    uint32_t after_layer = 0;
    ImageNorm norm;
    bool averages = false;                // otherwise it takes the rows side by side
    std::vector<Projection> projections;  // with GELU between them
};

/// A *row* of the encoder is a patch, and a *group* is the patches of one token.
struct Projector {
    std::filesystem::path path;
    std::string type;  // clip.projector_type
    images::Recipe recipe;
    // A channel's value from 0 to 1 becomes (value - mean) / deviation.
    std::array<float, images::kChannels> mean{}, deviation{};

    uint32_t width = 0;
    ops::Heads heads;
    float norm_epsilon = 0;
    ops::Activation activation = ops::Activation::kGelu;
    uint32_t frames = 1;                // that a patch spans; a picture is the same in all
    uint32_t window = 0;                // the side of one, in groups
    std::vector<uint32_t> frequencies;  // [height, width][pairs] as in ops::RotateAndCache, or none

    Projection patches;
    StoredMatrix positions;      // [position_side][position_side], stretched over a tile's patches
    uint32_t position_side = 0;  // 0: there are none
    std::vector<ImageLayer> layers;
    std::vector<Merger> mergers;             // one for each plane of an ImageEmbedding
    std::shared_ptr<const TensorSet> files;  // keeps the weights mapped

    [[nodiscard]] uint32_t group_rows() const { return recipe.merge * recipe.merge; }
    [[nodiscard]] uint32_t output_width() const { return mergers.front().projections.back().outputs(); }
    /// How many entries of `positions` a row blends.
    [[nodiscard]] uint32_t position_corners() const;

    [[nodiscard]] std::vector<const Projection*> projections() const;
    [[nodiscard]] std::vector<const ImageNorm*> norms() const;
};

}  // namespace vkserve::models
