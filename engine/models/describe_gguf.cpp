#include <algorithm>
#include <array>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "engine/files/gguf.h"
#include "engine/models/description.h"

namespace vkserve::models {
namespace {

// Each of these numbers has no effect when it is 0.
constexpr std::array kUnsupportedNumbers{
    "attention.clamp_kqv",
    "attention.max_alibi_bias",
    "attention.scale",
    "attn_logit_softcapping",
    "embedding_scale",
    "final_logit_softcapping",
    "logit_scale",
    "residual_scale",
    "rope.scaling.yarn_log_multiplier",
};

/// The metadata below the architecture's name.
class Settings {
public:
    Settings(const Gguf& file, const Architecture& architecture) : file_(file), prefix_(architecture.name) {}

    [[nodiscard]] const std::string& file() const { return file_.name(); }
    [[nodiscard]] std::string key(std::string_view name) const { return fmt::format("{}.{}", prefix_, name); }

    template <typename T>
    [[nodiscard]] T get(std::string_view name, T fallback) const {
        return file_.find<T>(key(name)).value_or(fallback);
    }

    /// A count, which a file may repeat for every layer.
    [[nodiscard]] uint32_t count(std::string_view name, std::optional<uint32_t> fallback = {}) const {
        const std::string full = key(name);
        if (!file_.has(full) && fallback) return *fallback;
        if (!file_.is_array(full)) return file_.get<uint32_t>(full);
        const auto counts = file_.get<std::vector<uint32_t>>(full);
        if (counts.empty() || std::ranges::min(counts) != std::ranges::max(counts)) {
            fail("{}: {} differs from layer to layer, which is not supported", file(), full);
        }
        return counts.front();
    }

private:
    const Gguf& file_;
    std::string_view prefix_;
};

void refuse_unsupported(const Settings& settings) {
    if (const uint32_t experts = settings.count("expert_count", 0); experts > 0) {
        fail("{}: the model has {} experts, and mixtures of experts are not supported", settings.file(), experts);
    }
    if (!settings.get("attention.causal", true)) {
        fail("{}: attention that is not causal is not supported", settings.file());
    }
    for (const char* name : kUnsupportedNumbers) {
        if (settings.get(name, 0.0F) != 0) fail("{}: {} is not supported", settings.file(), settings.key(name));
    }
    if (const auto activation = settings.get<std::string_view>("hidden_activation", "silu"); activation != "silu") {
        fail("{}: the activation \"{}\" is not supported, only silu", settings.file(), printable(activation));
    }
}

ops::Heads read_heads(const Settings& settings, uint32_t width) {
    const uint32_t query = settings.count("attention.head_count");
    const uint32_t usual_size = width / std::max(query, 1U);
    const uint32_t size = settings.count("attention.key_length", usual_size);
    if (const uint32_t value_size = settings.count("attention.value_length", usual_size); value_size != size) {
        fail("{}: keys of {} and values of {} dimensions are not supported", settings.file(), size, value_size);
    }
    return {.query = query, .kv = settings.count("attention.head_count_kv", query), .size = size};
}

YarnScaling read_yarn(const Settings& settings, float factor, uint32_t context) {
    YarnScaling yarn{
        .factor = factor,
        .original_context = static_cast<double>(settings.count("rope.scaling.original_context_length", context)),
        .low_turns = settings.get("rope.scaling.yarn_beta_slow", 1.0F),
        .high_turns = settings.get("rope.scaling.yarn_beta_fast", 32.0F),
    };
    if (const float given = settings.get("rope.scaling.yarn_attn_factor", 0.0F); given != 0) yarn.magnitude = given;
    if (settings.get("rope.scaling.yarn_ext_factor", 1.0F) != 1) {
        fail("{}: {} is not supported", settings.file(), settings.key("rope.scaling.yarn_ext_factor"));
    }
    return yarn;
}

/// Llama 3's scaling is not here: GGUF holds it as a tensor of divisors.
Rope read_rope(const Settings& settings, const Architecture& architecture, const Hyperparameters& hyper) {
    Rope rope{
        .pairing = architecture.gguf_pairing,
        .dimensions = settings.count("rope.dimension_count", hyper.heads.size),
        .base = settings.get("rope.freq_base", 10000.0F),
        .magnitude = settings.get("rope.scaling.attn_factor", 1.0F),
    };
    float factor = settings.get("rope.scaling.factor", settings.get("rope.scale_linear", 0.0F));
    if (factor == 0) factor = 1;
    const auto type = settings.get<std::string_view>("rope.scaling.type", "linear");
    if (type == "linear") {
        rope.scaling = LinearScaling{factor};
    } else if (type == "yarn") {
        rope.scaling = read_yarn(settings, factor, hyper.context);
    } else if (type != "none") {
        fail("{}: the RoPE scaling \"{}\" is not supported", settings.file(), printable(type));
    }
    return rope;
}

}  // namespace

Description describe_gguf(const Gguf& file) {
    const Architecture& architecture =
        find_architecture(&Architecture::name, file.get<std::string_view>("general.architecture"), file.name());
    const Settings settings(file, architecture);
    refuse_unsupported(settings);

    const uint32_t width = settings.count("embedding_length");
    const Hyperparameters hyper{
        .layers = settings.count("block_count"),
        .width = width,
        .ffn_width = settings.count("feed_forward_length"),
        .heads = read_heads(settings, width),
        .context = settings.count("context_length"),
        .norm_epsilon = file.get<float>(settings.key("attention.layer_norm_rms_epsilon")),
    };
    return {
        .file = file.name(),
        .kind = FileKind::kGguf,
        .architecture = &architecture,
        .hyper = hyper,
        .rope = read_rope(settings, architecture, hyper),
        .sliding_window = settings.count("attention.sliding_window", 0),
        .may_be_tied = true,
    };
}

}  // namespace vkserve::models
