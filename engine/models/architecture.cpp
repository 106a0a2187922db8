#include "engine/models/architecture.h"

#include <fmt/ranges.h>

#include <array>
#include <set>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "engine/models/families.h"

namespace vkserve::models {
namespace {

using enum HasExperts;
constexpr ops::RopePairs kAdjacent = ops::RopePairs::kAdjacent;

constexpr std::array kArchitectures{
    Architecture{.name = "llama",
                 .model_type = "llama",
                 .gguf_pairing = kAdjacent,
                 .experts = kSometimes,
                 .tolerates_unknown_keys = true},
    Architecture{.name = "llama", .model_type = "mistral"},
    Architecture{.name = "mistral3", .gguf_pairing = kAdjacent, .experts = kSometimes, .refine = refine_mistral3},
    Architecture{.name = "smollm3", .model_type = "smollm3", .gguf_pairing = kAdjacent, .refine = refine_smollm3},
    Architecture{.name = "phi3", .fuses_gate_up = true, .long_rope = true, .refine = refine_phi3},
    Architecture{.name = "qwen2", .model_type = "qwen2", .needs_qkv_bias = true, .tolerates_unknown_keys = true},
    Architecture{.name = "qwen2vl", .needs_qkv_bias = true, .refine = refine_qwen2vl},
    Architecture{.name = "qwen3", .model_type = "qwen3", .head_norms = true, .tolerates_unknown_keys = true},
    Architecture{.name = "qwen3moe", .experts = kAlways, .head_norms = true},
    Architecture{.name = "qwen3vl", .head_norms = true, .refine = refine_qwen3vl},
    Architecture{.name = "qwen3vlmoe", .experts = kAlways, .head_norms = true, .refine = refine_qwen3vl},
    Architecture{.name = "qwen35",
                 .head_norms = true,
                 .gated_attention = true,
                 .renames_ffn_norm = true,
                 .refine = refine_qwen35},
    Architecture{.name = "qwen35moe",
                 .experts = kAlways,
                 .head_norms = true,
                 .gated_attention = true,
                 .renames_ffn_norm = true,
                 .refine = refine_qwen35},
    Architecture{.name = "gemma3", .head_norms = true, .closing_norms = true, .refine = refine_gemma3},
    Architecture{.name = "gemma4",
                 .experts = kSometimes,
                 .head_norms = true,
                 .closing_norms = true,
                 .normed_experts = true,
                 .refine = refine_gemma4},
    Architecture{.name = "gpt-oss",
                 .experts = kAlways,
                 .needs_qkv_bias = true,
                 .sinks = true,
                 .renames_ffn_norm = true,
                 .refine = refine_gpt_oss},
    Architecture{.name = "bert", .model_type = "bert", .needs_qkv_bias = true, .encodes = true},
};

}  // namespace

const Architecture& find_architecture(std::string_view Architecture::* field, std::string_view value,
                                      std::string_view file) {
    std::set<std::string_view> known;
    for (const Architecture& architecture : kArchitectures) {
        if ((architecture.*field).empty()) continue;
        if (architecture.*field == value) return architecture;
        known.insert(architecture.*field);
    }
    fail("{}: the architecture \"{}\" is not supported (supported: {})", file, printable(value),
         fmt::join(known, ", "));
}

}  // namespace vkserve::models
