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
    model.hyper = {.layers = 32,
                   .width = 4096,
                   .ffn_width = 14336,
                   .heads = {32, 8, 128},
                   .vocabulary = 128256,
                   .context = context};
    model.weights.embeddings = matrix(128256, 4096);
    model.weights.output = model.weights.embeddings;
    model.weights.layers.assign(32, {.query = matrix(4096, 4096),
                                     .key = matrix(1024, 4096),
                                     .value = matrix(1024, 4096),
                                     .attention_output = matrix(4096, 4096),
                                     .gate = matrix(14336, 4096),
                                     .up = matrix(14336, 4096),
                                     .down = matrix(4096, 14336)});
    return model;
}

}  // namespace vkserve::runtime
