#pragma once

#include "engine/models/model.h"

namespace vkserve::runtime {

inline constexpr uint64_t kGiB = uint64_t{1} << 30;
inline constexpr uint64_t kKvBytesPerToken = 128 << 10;  // of llama3_8b()

/// Shapes without data: 4.2 GiB at 4.5 bits a weight.
inline models::Model llama3_8b(uint32_t context = 131072) {
    const auto matrix = [](uint32_t rows, uint32_t columns) {
        return models::StoredMatrix{&formats::q4_k, rows, columns};
    };
    models::Model model;
    model.hyper = {.layers = std::vector(32, models::LayerShape{.heads = {32, 8, 128}, .ffn_width = 14336}),
                   .width = 4096,
                   .vocabulary = 128256,
                   .context = context};
    model.weights.embeddings = matrix(128256, 4096);
    model.weights.output = model.weights.embeddings;
    model.weights.layers.assign(
        32, {.input = {.segments = {matrix(4096, 4096), matrix(1024, 4096), matrix(1024, 4096)}},
             .output = {.segments = {matrix(4096, 4096)}},
             .gate_up = {.segments = {matrix(14336, 4096), matrix(14336, 4096)}, .epilogue = ops::Epilogue::kSiluGate},
             .down = {.segments = {matrix(4096, 14336)}}});
    return model;
}

}  // namespace vkserve::runtime
