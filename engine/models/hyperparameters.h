#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/models/limits.h"
#include "engine/ops/delta.h"
#include "engine/ops/ops.h"

namespace vkserve::models {

/// Arguments of ops::RotateAndCache, with any scaling worked in.
struct Rotation {
    ops::RopePairs pairing = ops::RopePairs::kAdjacent;
    std::vector<uint32_t> frequencies;  // [Hyperparameters::rope_axes()][pairs], in 2^-32 turns per position
    float magnitude = 1;
    // LongRoPE has a second table, for servers whose sequences stay within the context of the first training.
    std::vector<uint32_t> short_frequencies;
    uint32_t short_context = 0;

    [[nodiscard]] const std::vector<uint32_t>& frequencies_for(uint32_t context) const {
        return context <= short_context ? short_frequencies : frequencies;
    }
};

/// A layer mixes positions by attention, or by a delta net, and then has a feed-forward block.
struct LayerShape {
    ops::Heads heads;
    float score_scale = 1;
    uint32_t window = 0;                   // in positions; 0: it sees them all
    std::optional<uint32_t> rotation = 0;  // in Hyperparameters::rotations
    std::optional<uint32_t> cache_of;      // an earlier layer, whose keys and values it reads in place of its own
    std::optional<ops::DeltaShape> delta;  // takes the place of all the above
    uint32_t ffn_width = 0;                // 0: there are only experts

    [[nodiscard]] bool has_cache() const { return !delta && !cache_of; }
    [[nodiscard]] uint32_t query_width() const { return heads.query * heads.size; }
    [[nodiscard]] uint32_t kv_width() const { return heads.kv * heads.size; }
    [[nodiscard]] uint32_t mixed_width() const { return delta ? delta->value_width() : query_width(); }
    [[nodiscard]] uint64_t state_bytes() const { return delta ? delta->state_bytes() : 0; }

    /// The keys, or the values, that one position leaves.
    [[nodiscard]] uint64_t cached_bytes(ops::CacheType type) const {
        return has_cache() ? heads.kv * ops::CacheLayout{type, heads.size}.cell_bytes() : 0;
    }
    [[nodiscard]] uint64_t kv_bytes(ops::CacheTypes types) const {
        return cached_bytes(types.keys) + cached_bytes(types.values);
    }
};

/// In every layer. A row's experts are weighed by the soft-max of their own logits.
struct ExpertShape {
    uint32_t count = 0;
    uint32_t used = 0;   // by a row
    uint32_t width = 0;  // of each one's hidden layer
};

/// Arguments of ops::Glu, for every feed-forward block.
struct Gating {
    ops::Activation activation = ops::Activation::kSilu;
    float limit = ops::kNoLimit;
    float up_offset = 0;
};

/// Queries grow by 1 + strength * ln(1 + floor(position / period)), so that attention stays sharp in a long context.
struct QueryGrowth {
    float strength = 0;
    uint32_t period = 1;
};

/// How a language model takes in images. Without a projector, it has no planes.
struct ImageIntake {
    uint32_t planes = 0;         // see ImageEmbedding; fewer than the layers
    uint32_t mutual_tokens = 0;  // unless 0, an image's rows see each other, and are this many
    /// Rotations follow time, height and width. An image spreads over the last two, and the text goes on after its
    /// longer side.
    bool has_axes = false;
};

struct Hyperparameters {
    std::vector<LayerShape> layers;
    uint32_t width = 0;       // of the residual stream
    uint32_t vocabulary = 0;  // rows of the embedding table, and logits in a row
    uint32_t context = 0;     // the longest sequence that the model is fit for
    float norm_epsilon = 0;
    std::vector<Rotation> rotations;
    ExpertShape experts;
    Gating gating;
    float embedding_scale = 1;
    float logit_cap = 0;  // see ops::Blend::soft_cap
    std::optional<QueryGrowth> query_growth;
    bool normalises_values = false;  // each value head, without a weight
    uint32_t layer_input_width = 0;  // of the embedding that a token has for each layer, beside the usual one
    bool encodes = false;            // attention goes both ways, layer norms follow the residuals, and there is no head
    ImageIntake images;
    std::optional<LayerShape> predictor;  // if it is used

    [[nodiscard]] uint32_t rope_axes() const { return images.has_axes ? 3 : 1; }
    [[nodiscard]] uint32_t layer_count() const { return static_cast<uint32_t>(layers.size()); }
    [[nodiscard]] uint32_t layer_inputs_width() const { return layer_count() * layer_input_width; }

    /// That of the layers that have one, which is the same for all.
    [[nodiscard]] uint32_t window() const;
    [[nodiscard]] bool is_recurrent() const;

    /// The layers from this one on share caches, and so must be on one device.
    [[nodiscard]] uint32_t first_joined_layer() const;
};

}  // namespace vkserve::models
