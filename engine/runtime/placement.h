#pragma once

// Dealing out layers, and the rows of matrices, in given proportions.

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace vkserve::runtime {

/// Consecutive pieces of a model: the embedding table, layers, and the head with its sampling.
struct Part {
    bool embeddings = false;
    uint32_t first_layer = 0;
    uint32_t layers = 0;
    bool head = false;

    [[nodiscard]] bool empty() const { return !embeddings && layers == 0 && !head; }
    /// How many of the model's first `count` layers it has.
    [[nodiscard]] uint32_t layers_below(uint32_t count) const {
        return std::min(layers, count - std::min(count, first_layer));
    }
    bool operator==(const Part&) const = default;
};

/// The parts run in this order. Any of them may be empty.
struct Placement {
    Part cpu;
    std::vector<Part> gpus;
};

/// Divides `count` as llama-server does: the nth goes to the GPU in whose share n / count lies. The proportions have a
/// positive sum.
std::vector<uint32_t> deal_layers(uint32_t count, std::span<const float> proportions);

/// Gives the GPUs the end of the model, so many layers each, with the output layer counting as the last. The embeddings
/// stay with the first layer. The counts add up to at most `layers` + 1. The layers from `first_joined` on all go where
/// that one does.
Placement place(uint32_t layers, std::span<const uint32_t> counts, uint32_t first_joined = UINT32_MAX);

struct RowRange {
    uint32_t first = 0;
    uint32_t count = 0;
};

/// The same stretch of every matrix's rows, as fractions.
struct RowShare {
    double begin = 0;
    double end = 1;

    [[nodiscard]] double size() const { return end - begin; }
    /// Cut where a GPU's tiles end, so it may be empty. Neighbouring shares leave no gap.
    [[nodiscard]] RowRange of(uint32_t rows) const;
};

std::vector<RowShare> deal_rows(std::span<const float> proportions);

}  // namespace vkserve::runtime
