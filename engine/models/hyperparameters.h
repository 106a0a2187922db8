#pragma once

#include <cstdint>
#include <vector>

#include "engine/ops/ops.h"

namespace vkserve::models {

/// The arguments of ops::RotateAndCache that every layer shares, with any scaling worked in.
struct Rotation {
    ops::RopePairs pairing = ops::RopePairs::kAdjacent;
    std::vector<uint32_t> frequencies;  // [pairs], in 2^-32 turns per position
    float magnitude = 1;
};

struct Hyperparameters {
    uint32_t layers = 0;
    uint32_t width = 0;  // of the residual stream
    uint32_t ffn_width = 0;
    ops::Heads heads;
    uint32_t vocabulary = 0;  // rows of the embedding table, and logits in a row
    uint32_t context = 0;     // the longest sequence that the model is fit for
    float norm_epsilon = 0;
    Rotation rotation;

    [[nodiscard]] uint32_t query_width() const { return heads.query * heads.size; }
    [[nodiscard]] uint32_t kv_width() const { return heads.kv * heads.size; }
    [[nodiscard]] uint32_t qkv_width() const { return query_width() + (2 * kv_width()); }

    /// The keys, or the values, that one position leaves in one layer.
    [[nodiscard]] uint64_t cached_bytes(ops::CacheType type) const {
        return heads.kv * ops::CacheLayout{type, heads.size}.cell_bytes();
    }
    [[nodiscard]] uint64_t kv_bytes(ops::CacheTypes types) const {
        return cached_bytes(types.keys) + cached_bytes(types.values);
    }
};

}  // namespace vkserve::models
