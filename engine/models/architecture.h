#pragma once

#include <cstdint>
#include <string_view>

#include "engine/ops/ops.h"

namespace vkserve::models {

struct Description;
class GgufSettings;

enum class HasExperts : uint8_t { kNever, kSometimes, kAlways };

/// How a family of models departs from the plain pre-norm transformer with a gated SiLU feed-forward block.
/// Any of them may have biases on its projections.
struct Architecture {
    std::string_view name;        // general.architecture in GGUF
    std::string_view model_type;  // in config.json; empty if it loads from GGUF only
    // Hugging Face's files always pair the halves of a head, but conversion to GGUF reorders some families' rows.
    ops::RopePairs gguf_pairing = ops::RopePairs::kHalves;
    HasExperts experts = HasExperts::kNever;
    bool needs_qkv_bias = false;
    bool head_norms = false;       // each query and key head is normalised before its rotation
    bool closing_norms = false;    // so is each block's result, before it joins the residual stream
    bool gated_attention = false;  // the query matrix has a gate after each head
    bool sinks = false;
    bool renames_ffn_norm = false;  // GGUF calls it post_attention_norm
    bool fuses_gate_up = false;     // into one tensor, named as the up projection
    bool long_rope = false;         // tensors may hold two sets of divisors
    bool normed_experts = false;    // they and the plain feed-forward block have norms of their own, and no gate
    bool encodes = false;
    // Many other models borrow the oldest names and bring keys of their own, so there an unknown key only warns.
    bool tolerates_unknown_keys = false;
    void (*refine)(const GgufSettings&, Description&) = nullptr;  // see families.h
};

/// Finds the first architecture whose `field` is `value`, or fails, naming `file` and the known values.
const Architecture& find_architecture(std::string_view Architecture::* field, std::string_view value,
                                      std::string_view file);

}  // namespace vkserve::models
