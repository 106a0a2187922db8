// The metadata that all families share. What only some have is in families.cpp.

#include <algorithm>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "engine/models/description.h"
#include "engine/models/gguf_settings.h"

namespace vkserve::models {
namespace {

void refuse_unsupported(const GgufSettings& settings, const Architecture& architecture) {
    if (settings.get("attention.causal", !architecture.encodes) == architecture.encodes) {
        fail("{}: attention that is {}causal is not supported in this architecture", settings.file(),
             architecture.encodes ? "" : "not ");
    }
    if (!architecture.tolerates_unknown_keys) return;
    if (const auto activation = settings.get<std::string_view>("hidden_activation", "silu"); activation != "silu") {
        fail("{}: the activation \"{}\" is not supported, only silu", settings.file(), printable(activation));
    }
}

ExpertShape read_experts(const GgufSettings& settings, const Architecture& architecture) {
    const uint32_t count =
        architecture.experts == HasExperts::kAlways
            ? check_range(settings.file(), "number of experts", settings.count("expert_count"), ops::kMaxExperts)
            : settings.count("expert_count", 0);
    if (count == 0) return {};
    if (architecture.experts == HasExperts::kNever) {
        fail("{}: the model has {} experts, which this architecture does not support", settings.file(), count);
    }
    constexpr uint32_t kSoftMax = 1;
    settings.expect("expert_gating_func", kSoftMax);
    settings.expect("expert_weights_norm", true);
    if (settings.get("expert_weights_scale", 0.0F) != 0) settings.expect("expert_weights_scale", 1.0F);
    if (settings.count("expert_group_count", 0) > 0) settings.expect("expert_group_count", 1U);
    settings.expect("expert_shared_count", 0U);
    const bool states_width = settings.has("expert_feed_forward_length");
    return {.count = count,
            .used = settings.count("expert_used_count"),
            .width = settings.count(states_width ? "expert_feed_forward_length" : "feed_forward_length")};
}

std::vector<LayerShape> read_layers(const GgufSettings& settings, uint32_t count, const Hyperparameters& hyper) {
    const uint32_t query = settings.count("attention.head_count");
    const uint32_t usual_size = hyper.width / std::max(query, 1U);
    const uint32_t size = settings.count("attention.key_length", usual_size);
    if (const uint32_t value_size = settings.count("attention.value_length", usual_size); value_size != size) {
        fail("{}: keys of {} and values of {} dimensions are not supported", settings.file(), size, value_size);
    }
    const bool states_kv = settings.has("attention.head_count_kv");
    const auto kv = settings.counts(states_kv ? "attention.head_count_kv" : "attention.head_count", count);
    const auto ffn =
        hyper.experts.count > 0 ? std::vector<uint32_t>(count) : settings.counts("feed_forward_length", count);
    std::vector<LayerShape> layers;
    layers.reserve(count);
    for (uint32_t i = 0; i < count; ++i) layers.push_back(plain_layer({query, kv[i], size}, ffn[i]));
    return layers;
}

YarnScaling read_yarn(const GgufSettings& settings, float factor, uint32_t context) {
    YarnScaling yarn{
        .factor = factor,
        .original_context = static_cast<double>(settings.count("rope.scaling.original_context_length", context)),
        .low_turns = settings.get("rope.scaling.yarn_beta_slow", 1.0F),
        .high_turns = settings.get("rope.scaling.yarn_beta_fast", 32.0F),
    };
    if (const float given = settings.get("rope.scaling.yarn_attn_factor", 0.0F); given != 0) yarn.magnitude = given;
    settings.expect("rope.scaling.yarn_ext_factor", 1.0F);
    return yarn;
}

/// Llama 3's scaling and LongRoPE are not here: GGUF holds them as tensors of divisors.
Rope read_rope(const GgufSettings& settings, const Architecture& architecture, const Hyperparameters& hyper) {
    Rope rope{
        .pairing = architecture.gguf_pairing,
        .dimensions = settings.count("rope.dimension_count", hyper.layers.front().heads.size),
        .base = settings.get("rope.freq_base", 10000.0F),
        .magnitude = settings.get("rope.scaling.attn_factor", 1.0F),
    };
    float factor = settings.get("rope.scaling.factor", settings.get("rope.scale_linear", 0.0F));
    if (factor == 0) factor = 1;
    const auto type = settings.get<std::string_view>("rope.scaling.type", "linear");
    const bool has_divisors = type == "longrope" && architecture.long_rope;
    if (type == "linear") {
        rope.scaling = LinearScaling{factor};
    } else if (type == "yarn") {
        rope.scaling = read_yarn(settings, factor, hyper.context);
    } else if (type != "none" && !has_divisors) {
        fail("{}: the RoPE scaling \"{}\" is not supported", settings.file(), printable(type));
    }
    return rope;
}

}  // namespace

Description describe_gguf(const Gguf& file) {
    if (file.find<std::string_view>("general.type") == "adapter") {
        fail("{}: this is an adapter; give it with --lora, beside its model", file.name());
    }
    if (file.find<std::string_view>("general.architecture") == "clip") {
        fail("{}: this is a projector; give it with --mmproj, beside its model", file.name());
    }
    const Architecture& architecture =
        find_architecture(&Architecture::name, file.get<std::string_view>("general.architecture"), file.name());
    const GgufSettings settings(file, architecture);
    refuse_unsupported(settings, architecture);

    Description description{.file = file.name(), .architecture = &architecture, .may_be_tied = true};
    Hyperparameters& hyper = description.hyper;
    hyper.width = settings.count("embedding_length");
    hyper.context = settings.count("context_length");
    hyper.norm_epsilon =
        settings.get<float>(architecture.encodes ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon");
    hyper.experts = read_experts(settings, architecture);
    const uint32_t blocks = check_range(file.name(), "number of layers", settings.count("block_count"), kMaxLayers);
    description.prediction_layers = settings.count("nextn_predict_layers", 0);
    if (description.prediction_layers >= blocks) fail("{}: every layer is a prediction layer", file.name());
    hyper.layers = read_layers(settings, blocks - description.prediction_layers, hyper);
    description.ropes = {read_rope(settings, architecture, hyper)};
    description.doubtful_window = settings.count("attention.sliding_window", 0);

    if (architecture.encodes) make_encoder(description);
    if (architecture.refine != nullptr) architecture.refine(settings, description);
    settings.refuse_unread();
    return description;
}

}  // namespace vkserve::models
