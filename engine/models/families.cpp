#include "engine/models/families.h"

#include <cmath>
#include <utility>

#include "engine/models/gguf_settings.h"

namespace vkserve::models {
namespace {

bool ends_a_period(uint32_t layer, uint32_t period) { return period > 0 && (layer + 1) % period == 0; }

/// Gives the stated window to all layers but the last of every `usual_period`, unless the file has another pattern.
/// Those layers rotate by `rope`.
void deal_windows(const GgufSettings& settings, Description& description, uint32_t usual_period, const Rope& rope) {
    const uint32_t window = std::exchange(description.doubtful_window, 0);
    if (window == 0) return;
    constexpr std::string_view kPattern = "attention.sliding_window_pattern";
    std::vector<LayerShape>& layers = description.hyper.layers;
    std::vector<bool> slides;
    if (settings.is_array(kPattern)) {
        slides = settings.for_each_layer<bool>(kPattern, layers.size());
    } else {
        const uint32_t period = settings.count(kPattern, usual_period);
        for (uint32_t i = 0; i < layers.size(); ++i) slides.push_back(!ends_a_period(i, period));
    }
    for (uint32_t i = 0; i < layers.size(); ++i) {
        if (!slides[i]) continue;
        layers[i].window = window;
        layers[i].rotation = description.ropes.size();
    }
    description.ropes.push_back(rope);
}

/// Layers with a window have a base of their own, and no scaling.
void refine_any_gemma(const GgufSettings& settings, Description& description) {
    Hyperparameters& hyper = description.hyper;
    hyper.gating.activation = ops::Activation::kGelu;
    hyper.embedding_scale = std::sqrt(static_cast<float>(hyper.width));
    hyper.logit_cap = settings.get("final_logit_softcapping", 0.0F);
    deal_windows(settings, description, 6,
                 {.pairing = ops::RopePairs::kHalves,
                  .dimensions = settings.count("rope.dimension_count_swa", description.ropes.front().dimensions),
                  .base = settings.get("rope.freq_base_swa", 10000.0F)});
}

/// Each of the last layers reads the cache of the latest layer of its kind that has one.
void share_caches(const GgufSettings& settings, std::vector<LayerShape>& layers) {
    const uint32_t sharing = settings.count("attention.shared_kv_layers", 0);
    const size_t owners = layers.size() - std::min<size_t>(sharing, layers.size());
    for (LayerShape& layer : std::span(layers).subspan(owners)) {
        for (uint32_t i = 0; i < owners; ++i) {
            if (layers[i].window == layer.window) layer.cache_of = i;
        }
        if (!layer.cache_of) fail("{}: {} layers share caches, which leaves one without any", settings.file(), sharing);
    }
}

void read_sections(const GgufSettings& settings, Description& description, bool interleaved) {
    const auto counts = settings.get<std::vector<uint32_t>>("rope.dimension_sections", {});
    if (counts.size() >= 3) description.sections = {{counts[0], counts[1], counts[2]}, interleaved};
}

}  // namespace

void refine_gemma3(const GgufSettings& settings, Description& description) {
    refine_any_gemma(settings, description);
    // The 27B scales its scores by another size than that of its heads. No key says so; only its depth gives it away.
    constexpr uint32_t kLayersOf27B = 62;
    Hyperparameters& hyper = description.hyper;
    if (hyper.layer_count() != kLayersOf27B) return;
    for (LayerShape& layer : hyper.layers) {
        layer.score_scale = std::sqrt(static_cast<float>(layer.heads.query) / static_cast<float>(hyper.width));
    }
}

void refine_gemma4(const GgufSettings& settings, Description& description) {
    refine_any_gemma(settings, description);
    Hyperparameters& hyper = description.hyper;
    hyper.normalises_values = true;
    hyper.layer_input_width = settings.count("embedding_length_per_layer_input", 0);
    const uint32_t window_head_size = settings.count("attention.key_length_swa");
    settings.expect("attention.value_length_swa", window_head_size);
    if (hyper.window() > 0) {
        description.ropes.back().dimensions = settings.count("rope.dimension_count_swa", window_head_size);
    }
    const std::vector<uint32_t> ffn_widths = settings.counts("feed_forward_length", hyper.layer_count());
    for (uint32_t i = 0; i < hyper.layer_count(); ++i) {
        LayerShape& layer = hyper.layers[i];
        layer.score_scale = 1;
        layer.ffn_width = ffn_widths[i];  // also beside experts
        if (layer.window > 0) layer.heads.size = window_head_size;
    }
    share_caches(settings, hyper.layers);
}

void refine_gpt_oss(const GgufSettings& settings, Description& description) {
    description.hyper.gating = {.activation = ops::Activation::kGeluQuick, .limit = 7, .up_offset = 1};
    // As it was trained, which GGUF has no key for.
    if (auto* yarn = std::get_if<YarnScaling>(&description.ropes.front().scaling)) yarn->whole_pairs = false;
    Rope rope = description.ropes.front();
    rope.base = settings.get("rope.freq_base_swa", static_cast<float>(rope.base));
    deal_windows(settings, description, 2, rope);
}

void refine_mistral3(const GgufSettings& settings, Description& description) {
    const float divisor_strength = settings.get("rope.scaling.yarn_log_multiplier", 0.0F);
    auto* yarn = std::get_if<YarnScaling>(&description.ropes.front().scaling);
    if (yarn != nullptr && divisor_strength != 0) {
        yarn->magnitude = yarn_magnitude(yarn->factor) / yarn_magnitude(yarn->factor, divisor_strength);
    }
    if (const float strength = settings.get("attention.temperature_scale", 0.0F); strength != 0) {
        description.hyper.query_growth = {strength, settings.count("rope.scaling.original_context_length")};
    }
}

void refine_phi3(const GgufSettings& settings, Description& description) {
    description.short_context = settings.count("rope.scaling.original_context_length", description.hyper.context);
    const uint32_t window = std::exchange(description.doubtful_window, 0);
    if (window >= description.hyper.context) return;
    for (LayerShape& layer : description.hyper.layers) layer.window = window;
}

void refine_qwen2vl(const GgufSettings& settings, Description& description) {
    read_sections(settings, description, /*interleaved=*/false);
}

void refine_qwen3vl(const GgufSettings& settings, Description& description) {
    read_sections(settings, description, /*interleaved=*/true);
    description.deep_image_planes = settings.count("n_deepstack_layers", 0);
}

void refine_qwen35(const GgufSettings& settings, Description& description) {
    read_sections(settings, description, /*interleaved=*/true);
    const ops::DeltaShape delta{.key_heads = settings.count("ssm.group_count"),
                                .value_heads = settings.count("ssm.time_step_rank"),
                                .head_size = settings.count("ssm.state_size"),
                                .taps = settings.count("ssm.conv_kernel")};
    settings.expect("ssm.inner_size", delta.value_width());
    Hyperparameters& hyper = description.hyper;
    const uint32_t period = settings.count("full_attention_interval", 4);
    std::vector<bool> recurs;
    if (settings.has("attention.recurrent_layers")) {
        recurs = settings.for_each_layer<bool>("attention.recurrent_layers", hyper.layer_count());
    }
    for (uint32_t i = 0; i < hyper.layer_count(); ++i) {
        if (recurs.empty() ? !ends_a_period(i, period) : recurs[i]) hyper.layers[i].delta = delta;
        if (hyper.experts.count > 0) hyper.layers[i].ffn_width = settings.count("expert_shared_feed_forward_length");
    }
}

void refine_smollm3(const GgufSettings& /*settings*/, Description& description) {
    std::vector<LayerShape>& layers = description.hyper.layers;
    for (uint32_t i = 0; i < layers.size(); ++i) {
        if (ends_a_period(i, 4)) layers[i].rotation.reset();
    }
}

}  // namespace vkserve::models
