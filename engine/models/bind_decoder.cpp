#include <algorithm>
#include <cmath>
#include <cstring>

#include "engine/models/tensors.h"

namespace vkserve::models {
namespace {

constexpr Name kEmbeddings{"token_embd", "model.embed_tokens"};
constexpr Name kOutputNorm{"output_norm", "model.norm"};
constexpr Name kOutput{"output", "lm_head"};

constexpr Name kLayers{"blk", "model.layers"};
constexpr Name kAttentionNorm{"attn_norm", "input_layernorm"};
constexpr Name kQuery{"attn_q", "self_attn.q_proj"};
constexpr Name kKey{"attn_k", "self_attn.k_proj"};
constexpr Name kValue{"attn_v", "self_attn.v_proj"};
constexpr Name kQueryKeyValue{"attn_qkv"};
constexpr Name kQueryNorm{"attn_q_norm", "self_attn.q_norm"};
constexpr Name kKeyNorm{"attn_k_norm", "self_attn.k_norm"};
constexpr Name kAttentionOutput{"attn_output", "self_attn.o_proj"};
constexpr Name kAfterAttention{"post_attention_norm"};
constexpr Name kFfnNorm{"ffn_norm", "post_attention_layernorm"};
constexpr Name kRouter{"ffn_gate_inp"};

struct FeedForwardNames {
    Name gate, up, down;
};
constexpr FeedForwardNames kDense{
    {"ffn_gate", "mlp.gate_proj"}, {"ffn_up", "mlp.up_proj"}, {"ffn_down", "mlp.down_proj"}};
constexpr FeedForwardNames kSharedExpert{{"ffn_gate_shexp"}, {"ffn_up_shexp"}, {"ffn_down_shexp"}};

/// kStore where a product cannot apply the gate itself.
ops::Epilogue epilogue_for(const Gating& gating) {
    if (gating.limit != ops::kNoLimit || gating.up_offset != 0) return ops::Epilogue::kStore;
    if (gating.activation == ops::Activation::kSilu) return ops::Epilogue::kSiluGate;
    return gating.activation == ops::Activation::kGelu ? ops::Epilogue::kGeluGate : ops::Epilogue::kStore;
}

class LayerBinder {
public:
    LayerBinder(Binder& binder, const Description& description, const LayerShape& shape)
        : binder_(binder),
          architecture_(*description.architecture),
          hyper_(description.hyper),
          shape_(shape),
          width_(hyper_.width) {}

    StoredLayer bind() && {
        const Vector mixing_norm = norm(kAttentionNorm);
        shape_.delta ? bind_delta(*shape_.delta, mixing_norm) : bind_attention(mixing_norm);
        const Vector ffn_norm = norm(architecture_.renames_ffn_norm ? kAfterAttention : kFfnNorm);
        const bool has_experts = hyper_.experts.count > 0;
        const bool shares_expert = has_experts && !architecture_.normed_experts;
        if (shape_.ffn_width > 0) bind_feed_forward(shares_expert ? kSharedExpert : kDense, ffn_norm);
        if (has_experts) layer_.experts = bind_experts(ffn_norm);
        if (architecture_.closing_norms) bind_closing_norms();
        if (hyper_.layer_input_width > 0) bind_layer_input();
        return std::move(layer_);
    }

private:
    Vector norm(Name name) { return binder_.vector(name, {width_}); }

    void bind_attention(const Vector& input_norm) {
        const uint32_t size = shape_.heads.size;
        const uint32_t queries = shape_.query_width();
        const bool biased = architecture_.needs_qkv_bias;
        std::vector<Binder::Segment> segments{{kQuery, queries, {}, biased}};
        if (architecture_.gated_attention) {
            segments = {{kQuery, 2 * queries, {0, size, 2 * size}}};
            layer_.output_gate =
                binder_.projection(input_norm, {{kQuery, 2 * queries, {size, size, 2 * size}}}, width_);
        }
        if (shape_.cache_of) {
            for (const char* unused : {"attn_k.", "attn_v.", "attn_k_norm."}) binder_.ignore(unused);
        } else if (binder_.has(kQueryKeyValue) && !architecture_.gated_attention) {
            segments = {{kQueryKeyValue, queries + 2 * shape_.kv_width(), {}, biased}};
        } else {
            // Some of Gemma 4's layers take their values from the keys, before those are normalised.
            const Name value = hyper_.normalises_values && !binder_.has(kValue) ? kKey : kValue;
            segments.insert(segments.end(),
                            {{kKey, shape_.kv_width(), {}, biased}, {value, shape_.kv_width(), {}, biased}});
        }
        layer_.input = binder_.projection(input_norm, segments, width_);
        if (architecture_.head_norms) {
            layer_.query_norm = binder_.vector(kQueryNorm, {size});
            if (!shape_.cache_of) layer_.key_norm = binder_.vector(kKeyNorm, {size});
        }
        if (architecture_.sinks) layer_.sinks = binder_.vector({"attn_sinks"}, {shape_.heads.query});
        layer_.output = binder_.projection({}, {{kAttentionOutput, width_}}, queries);
    }

    void bind_delta(const ops::DeltaShape& delta, const Vector& input_norm) {
        layer_.input = binder_.projection(input_norm,
                                          {{kQueryKeyValue, delta.channels()},
                                           {{"attn_gate"}, delta.value_width()},
                                           {.name = {"ssm_beta"}, .rows = delta.value_heads, .stays_exact = true},
                                           {.name = {"ssm_alpha"}, .rows = delta.value_heads, .stays_exact = true}},
                                          width_);
        layer_.delta = {.taps = binder_.vector({"ssm_conv1d"}, {delta.taps, delta.channels()}),
                        .decays = binder_.vector({"ssm_a"}, {delta.value_heads}, ""),
                        .step_bias = binder_.vector({"ssm_dt"}, {delta.value_heads}, "bias"),
                        .norm = binder_.vector({"ssm_norm"}, {delta.head_size})};
        layer_.output = binder_.projection({}, {{{"ssm_out"}, width_}}, delta.value_width());
    }

    void bind_feed_forward(const FeedForwardNames& names, const Vector& input_norm) {
        const uint32_t hidden = shape_.ffn_width;
        std::vector<Binder::Segment> segments{{names.gate, hidden}, {names.up, hidden}};
        if (architecture_.fuses_gate_up) {
            segments = {{names.up, 2 * hidden, {0, hidden, 2 * hidden}},
                        {names.up, 2 * hidden, {hidden, hidden, 2 * hidden}}};
        }
        Projection& both = layer_.gate_up = binder_.projection(input_norm, segments, width_);
        if (both.bias.empty() && both.adapter.empty() && both.segments[0].format == both.segments[1].format) {
            both.epilogue = epilogue_for(hyper_.gating);
        }
        layer_.down = binder_.projection({}, {{names.down, width_}}, hidden);
    }

    Experts bind_experts(const Vector& input_norm) {
        const auto [count, used, hidden] = hyper_.experts;
        Experts experts{.norm = input_norm};
        Vector router_norm = input_norm;
        if (architecture_.normed_experts) {
            experts.norm = norm({"pre_ffw_norm_2"});
            experts.dense_norm = norm({"post_ffw_norm_1"});
            experts.sum_norm = norm({"post_ffw_norm_2"});
            router_norm = binder_.vector(kRouter, {width_}, "scale");
            for (float& weight : router_norm) weight /= std::sqrt(static_cast<float>(width_));
        } else if (shape_.ffn_width > 0) {
            experts.dense_gate = binder_.projection(
                input_norm, {{.name = {"ffn_gate_inp_shexp"}, .rows = 1, .stays_exact = true}}, width_);
        }
        experts.router = binder_.projection(
            router_norm, {{.name = kRouter, .rows = count, .stays_exact = true, .is_scaled = false}}, width_);
        if (constexpr Name kBoth{"ffn_gate_up_exps"}; binder_.has(kBoth)) {
            experts.gate_up = {binder_.experts(kBoth, count, 2 * hidden, width_)};
        } else {
            experts.gate_up = {binder_.experts({"ffn_gate_exps"}, count, hidden, width_),
                               binder_.experts({"ffn_up_exps"}, count, hidden, width_)};
        }
        experts.down = binder_.experts({"ffn_down_exps"}, count, width_, hidden);
        return experts;
    }

    void bind_closing_norms() {
        layer_.after_mixing = {norm(kAfterAttention)};
        layer_.after_feed_forward = {norm({"post_ffw_norm"})};
        if (constexpr Name kScale{"layer_output_scale"}; binder_.has(kScale)) {
            layer_.scale = binder_.vector(kScale, {1}).front();
        }
    }

    void bind_layer_input() {
        layer_.layer_input = {.gate = binder_.projection({}, {{{"inp_gate"}, hyper_.layer_input_width}}, width_),
                              .output = binder_.projection({}, {{{"proj"}, width_}}, hyper_.layer_input_width),
                              .closing = {norm({"post_norm"})}};
    }

    Binder& binder_;
    const Architecture& architecture_;
    const Hyperparameters& hyper_;
    const LayerShape& shape_;
    uint32_t width_;
    StoredLayer layer_;
};

/// For matrices of one shape.
bool is_copy(const StoredMatrix& a, const StoredMatrix& b) {
    return a.format == b.format && a.scale == b.scale && std::memcmp(a.data.data(), b.data.data(), a.data.size()) == 0;
}

void bind_divisors(Binder& binder, Description& description) {
    Rope& rope = description.ropes.front();
    const uint32_t pairs = rope.dimensions / 2;
    if (constexpr Name kLong{"rope_factors_long"}; description.architecture->long_rope && binder.has(kLong)) {
        rope.divisors = binder.vector(kLong, {pairs});
        rope.short_divisors = binder.vector({"rope_factors_short"}, {pairs});
    } else {
        rope.divisors = binder.vector_if_any({"rope_freqs"}, {pairs});
    }
}

LayerInputs bind_layer_inputs(Binder& binder, const Hyperparameters& hyper) {
    const uint32_t all = hyper.layer_inputs_width();
    StoredMatrix projection = binder.scaled_matrix({"per_layer_model_proj"}, all, hyper.width);
    projection.scale /= std::sqrt(static_cast<float>(hyper.width));
    return {.table = binder.shrink_table(binder.matrix({"per_layer_token_embd"}, hyper.vocabulary, all)),
            .projection = {.segments = {projection}},
            .norm = binder.vector({"per_layer_proj_norm"}, {hyper.layer_input_width})};
}

/// A file may repeat the model's embeddings and head here.
Predictor bind_predictor(Binder& binder, const Description& description, const LayerShape& shape,
                         const Vector& model_norm) {
    const uint32_t width = description.hyper.width;
    for (const char* copy : {"nextn.embed_tokens.", "nextn.shared_head_head."}) binder.ignore(copy);
    const Vector own_norm = binder.vector_if_any({"nextn.shared_head_norm"}, {width});
    return {.token_norm = binder.vector({"nextn.enorm"}, {width}),
            .state_norm = binder.vector({"nextn.hnorm"}, {width}),
            .join = binder.projection({}, {{{"nextn.eh_proj"}, width}}, 2 * width),
            .layer = LayerBinder(binder, description, shape).bind(),
            .output_norm = own_norm.empty() ? model_norm : own_norm};
}

}  // namespace

StoredWeights bind_decoder(Binder& binder, Description& description) {
    const Hyperparameters& hyper = description.hyper;
    const StoredMatrix embeddings = binder.matrix(kEmbeddings, hyper.vocabulary, hyper.width);
    StoredWeights weights{.embeddings = binder.shrink_table(embeddings),
                          .output_norm = binder.vector(kOutputNorm, {hyper.width})};
    if (binder.has(kOutput) || !description.may_be_tied) {
        const StoredMatrix output = binder.scaled_matrix(kOutput, hyper.vocabulary, hyper.width);
        if (!is_copy(output, embeddings)) weights.output = binder.shrink_table(output);  // some store it twice
    }
    bind_divisors(binder, description);
    if (hyper.layer_input_width > 0) weights.layer_inputs = bind_layer_inputs(binder, hyper);
    for (uint32_t layer = 0; layer < hyper.layer_count() + description.prediction_layers; ++layer) {
        binder.enter(fmt::format("{}.{}.", binder.spell(kLayers), layer));
        if (layer < hyper.layer_count()) {
            weights.layers.push_back(LayerBinder(binder, description, hyper.layers[layer]).bind());
        } else if (hyper.predictor && !weights.predictor) {
            weights.predictor = bind_predictor(binder, description, *hyper.predictor, weights.output_norm);
        } else {
            binder.ignore("");
        }
    }
    return weights;
}

}  // namespace vkserve::models
