#include "engine/models/gguf_settings.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>

#include "engine/base/utf8.h"

namespace vkserve::models {
namespace {

// Each of these changes the arithmetic of some family, unless it is 0.
constexpr std::array kNeutralAtZero{
    "attention.clamp_kqv",     "attention.max_alibi_bias",
    "attention.scale",         "attention.temperature_scale",
    "attn_logit_softcapping",  "embedding_scale",
    "final_logit_softcapping", "logit_scale",
    "residual_scale",          "rope.scaling.yarn_log_multiplier",
};

// These follow from the tensors, serve only the server's routes, or have no effect without a key that was read.
constexpr std::array<std::string_view, 19> kHarmlessKeys{
    "vocab_size",
    "tensor_data_layout",
    "pooling_type",
    "classifier.output_labels",
    "feed_forward_length",
    "expert_used_count",
    "expert_feed_forward_length",
    "expert_group_used_count",
    "expert_shared_feed_forward_length",
    "attention.layer_norm_epsilon",
    "attention.layer_norm_rms_epsilon",
    "attention.sliding_window_pattern",
    "rope.freq_base_swa",
    "rope.scaling.finetuned",
    "rope.scaling.original_context_length",
    "rope.scaling.yarn_attn_factor",
    "rope.scaling.yarn_ext_factor",
    "rope.scaling.yarn_beta_fast",
    "rope.scaling.yarn_beta_slow",
};

/// Some files also describe the encoders of images and sound that another file holds.
bool is_harmless(std::string_view name) {
    return std::ranges::count(kHarmlessKeys, name) > 0 || name.starts_with("vision.") || name.starts_with("audio.") ||
           name.starts_with("mm.");
}

}  // namespace

uint32_t GgufSettings::count(std::string_view name, std::optional<uint32_t> fallback) const {
    if (!has(name) && fallback) return *fallback;
    if (!is_array(name)) return get<uint32_t>(name);
    const auto values = get<std::vector<uint32_t>>(name);
    if (values.empty() || std::ranges::min(values) != std::ranges::max(values)) {
        fail("{}: {} differs from layer to layer, which is not supported", file(), key(name));
    }
    return values.front();
}

std::vector<uint32_t> GgufSettings::counts(std::string_view name, uint32_t layers) const {
    if (!is_array(name)) return std::vector<uint32_t>(layers, get<uint32_t>(name));
    if (get<std::vector<uint32_t>>(name).size() == 1) return std::vector<uint32_t>(layers, count(name));
    return for_each_layer<uint32_t>(name, layers);
}

void GgufSettings::refuse_unread() const {
    for (const char* name : kNeutralAtZero) {
        if (!asked_.contains(key(name)) && get(name, 0.0F) != 0) fail("{}: {} is not supported", file(), key(name));
    }
    const std::string prefix = key("");
    for (const std::string_view full : file_.keys()) {
        if (!full.starts_with(prefix) || asked_.contains(full)) continue;
        if (is_harmless(full.substr(prefix.size()))) continue;
        if (!architecture_.tolerates_unknown_keys) {
            fail("{}: the metadata key \"{}\" is not supported, and ignoring it could change the results", file(),
                 printable(full));
        }
        spdlog::warn("{}: the metadata key \"{}\" is unknown, and is ignored", file(), printable(full));
    }
}

}  // namespace vkserve::models
