#include "engine/models/architecture.h"

#include <fmt/ranges.h>

#include <array>
#include <set>

#include "engine/base/error.h"
#include "engine/base/utf8.h"

namespace vkserve::models {
namespace {

constexpr std::array kArchitectures{
    Architecture{.name = "llama", .model_type = "llama", .gguf_pairing = ops::RopePairs::kAdjacent},
    Architecture{.name = "llama", .model_type = "mistral", .gguf_pairing = ops::RopePairs::kAdjacent},
    Architecture{.name = "qwen2", .model_type = "qwen2", .needs_qkv_bias = true},
    Architecture{.name = "qwen3", .model_type = "qwen3", .head_norms = true},
};

}  // namespace

const Architecture& find_architecture(std::string_view Architecture::* field, std::string_view value,
                                      std::string_view file) {
    std::set<std::string_view> known;
    for (const Architecture& architecture : kArchitectures) {
        if (architecture.*field == value) return architecture;
        known.insert(architecture.*field);
    }
    fail("{}: the architecture \"{}\" is not supported (supported: {})", file, printable(value),
         fmt::join(known, ", "));
}

}  // namespace vkserve::models
