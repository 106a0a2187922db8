#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "engine/quant/format.h"

namespace vkserve::models {

struct AdapterChoice {
    std::filesystem::path path;
    float scale = 1;
};

/// How a model's weights are to differ from those in its files, and what goes with them.
struct OpenOptions {
    const Format* quantize = nullptr;     // --quantize: Q8_0 or Q4_0, for matrices that are stored as floats
    std::vector<AdapterChoice> adapters;  // --lora, --lora-scaled
    std::filesystem::path projector;      // --mmproj; empty: the model takes no images
    uint32_t least_image_tokens = 0;      // --image-min-tokens; 0: the family's own
    uint32_t most_image_tokens = 0;       // --image-max-tokens
    std::filesystem::path draft;          // --spec-draft-model; empty: none
    bool predicts = false;                // --spec-type draft-mtp: without a draft model, use the prediction layer
};

}  // namespace vkserve::models
