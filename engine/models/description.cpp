#include "engine/models/description.h"

#include <cmath>

#include "engine/base/error.h"

namespace vkserve::models {
namespace {

void check_multiple(std::string_view file, std::string_view what, uint32_t value, uint32_t unit, uint32_t most) {
    if (check_range(file, what, value, most) % unit == 0) return;
    fail("{}: the {} is {}, but must be {}", file, what, value,
         unit == 2 ? "even" : fmt::format("a multiple of {}", unit));
}

void check_delta(std::string_view file, const ops::DeltaShape& delta) {
    check_range(file, "number of recurrent key heads", delta.key_heads, kMaxHeads);
    check_multiple(file, "number of recurrent value heads", delta.value_heads, delta.key_heads, kMaxHeads);
    check_multiple(file, "size of a recurrent head", delta.head_size, 4, ops::kMaxDeltaHeadSize);
    if (delta.taps < 2 || delta.taps > ops::kMaxDeltaTaps) {
        fail("{}: the convolution has {} taps, but must have from 2 to {}", file, delta.taps, ops::kMaxDeltaTaps);
    }
}

void check_attention(const Description& description, const LayerShape& layer) {
    const std::string& file = description.file;
    const ops::Heads& heads = layer.heads;
    check_range(file, "number of heads", heads.query, kMaxHeads);
    check_range(file, "number of KV heads", heads.kv, heads.query);
    check_multiple(file, "head size", heads.size, 2, ops::kMaxHeadSize);
    if (layer.rotation) {
        check_multiple(file, "number of rotated dimensions", description.ropes[*layer.rotation].dimensions, 2,
                       heads.size);
    }
    if (heads.query % heads.kv != 0) fail("{}: {} heads cannot share {} KV heads evenly", file, heads.query, heads.kv);
    if (layer.window > 0) check_range(file, "sliding window", layer.window, kMaxContext);
    if (!layer.cache_of) return;
    const ops::Heads& owner = description.hyper.layers[*layer.cache_of].heads;
    if (owner.kv != heads.kv || owner.size != heads.size) {
        fail("{}: layers that share the cache of layer {} differ from it in their heads", file, *layer.cache_of);
    }
}

void check_numbers(std::string_view file, const Hyperparameters& hyper) {
    if (!(hyper.norm_epsilon > 0 && hyper.norm_epsilon < 1)) {
        fail("{}: the norm's epsilon is {}, but must be between 0 and 1", file, hyper.norm_epsilon);
    }
    if (!std::isfinite(hyper.logit_cap) || hyper.logit_cap < 0) {
        fail("{}: the cap on the logits is {}, but must be positive", file, hyper.logit_cap);
    }
    if (!hyper.query_growth) return;
    check_range(file, "original context length", hyper.query_growth->period, kMaxContext);
    if (!std::isfinite(hyper.query_growth->strength)) fail("{}: the attention's temperature is not finite", file);
}

}  // namespace

uint32_t check_range(std::string_view file, std::string_view what, uint32_t value, uint32_t most) {
    if (value == 0 || value > most) fail("{}: the {} is {}, but must be from 1 to {}", file, what, value, most);
    return value;
}

void check_sizes(const Description& description) {
    const std::string& file = description.file;
    const Hyperparameters& hyper = description.hyper;
    const ExpertShape& experts = hyper.experts;
    check_range(file, "width", hyper.width, kMaxWidth);
    for (const LayerShape& layer : hyper.layers) {
        if (experts.count == 0 || layer.ffn_width > 0) {
            check_range(file, "feed-forward width", layer.ffn_width, kMaxFfnWidth);
        }
        layer.delta ? check_delta(file, *layer.delta) : check_attention(description, layer);
    }
    for (const Rope& rope : description.ropes) {
        check_multiple(file, "number of rotated dimensions", rope.dimensions, 2, ops::kMaxHeadSize);
    }
    check_range(file, "size of the vocabulary", hyper.vocabulary, kMaxVocabulary);
    check_range(file, "context length", hyper.context, kMaxContext);
    if (experts.count > 0) {
        check_range(file, "number of experts", experts.count, ops::kMaxExperts);
        check_range(file, "number of experts used", experts.used, std::min(experts.count, kMaxExpertsUsed));
        check_range(file, "width of an expert", experts.width, kMaxFfnWidth);
    }
    if (hyper.layer_input_width > 0) {
        check_range(file, "width of a layer's input", hyper.layer_input_width, kMaxFfnWidth / hyper.layer_count());
    }
    check_numbers(file, hyper);
}

LayerShape plain_layer(ops::Heads heads, uint32_t ffn_width) {
    return {.heads = heads, .score_scale = 1 / std::sqrt(static_cast<float>(heads.size)), .ffn_width = ffn_width};
}

void make_encoder(Description& description) {
    description.ropes.clear();
    description.hyper.encodes = true;
    description.hyper.gating.activation = ops::Activation::kGeluErf;
    for (LayerShape& layer : description.hyper.layers) layer.rotation.reset();
}

}  // namespace vkserve::models
