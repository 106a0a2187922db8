#pragma once

#include <string_view>

#include "engine/ops/ops.h"

namespace vkserve::models {

/// How a family of models departs from the plain pre-norm transformer with a gated SiLU feed-forward block.
/// Any of them may have biases on its projections.
struct Architecture {
    std::string_view name;        // general.architecture in GGUF
    std::string_view model_type;  // in config.json
    // Hugging Face's files always pair the halves of a head, but conversion to GGUF reorders some families' rows.
    ops::RopePairs gguf_pairing = ops::RopePairs::kHalves;
    bool needs_qkv_bias = false;
    bool head_norms = false;  // each query and key head is normalised before its rotation
};

/// Finds the first architecture whose `field` is `value`, or fails, naming `file` and the known values.
const Architecture& find_architecture(std::string_view Architecture::* field, std::string_view value,
                                      std::string_view file);

}  // namespace vkserve::models
