#include "engine/models/tensors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "engine/base/error.h"
#include "engine/base/utf8.h"

namespace vkserve::models {
namespace {

/// A tensor's name in each kind of file, without ".weight" or ".bias".
struct Name {
    std::string_view gguf;
    std::string_view hugging_face;
};

constexpr Name kEmbeddings{"token_embd", "model.embed_tokens"};
constexpr Name kOutputNorm{"output_norm", "model.norm"};
constexpr Name kOutput{"output", "lm_head"};
constexpr Name kRopeDivisors{"rope_freqs", "rope_freqs"};

constexpr Name kLayers{"blk", "model.layers"};
constexpr Name kAttentionNorm{"attn_norm", "input_layernorm"};
constexpr Name kQuery{"attn_q", "self_attn.q_proj"};
constexpr Name kKey{"attn_k", "self_attn.k_proj"};
constexpr Name kValue{"attn_v", "self_attn.v_proj"};
constexpr Name kQueryNorm{"attn_q_norm", "self_attn.q_norm"};
constexpr Name kKeyNorm{"attn_k_norm", "self_attn.k_norm"};
constexpr Name kAttentionOutput{"attn_output", "self_attn.o_proj"};
constexpr Name kFfnNorm{"ffn_norm", "post_attention_layernorm"};
constexpr Name kGate{"ffn_gate", "mlp.gate_proj"};
constexpr Name kUp{"ffn_up", "mlp.up_proj"};
constexpr Name kDown{"ffn_down", "mlp.down_proj"};

// Old checkpoints hold this table, which follows from config.json and which transformers does not read either.
constexpr std::string_view kDerivedSuffix = ".rotary_emb.inv_freq";

/// Hands out tensors and remembers which.
class Binder {
public:
    struct Bias {
        Name name;
        uint32_t size;
    };

    Binder(const TensorSet& tensors, FileKind kind, const std::string& file)
        : tensors_(tensors), kind_(kind), file_(file) {}

    /// Names are within this layer from now on.
    void enter_layer(uint32_t layer) { prefix_ = fmt::format("{}.{}.", spell(kLayers), layer); }

    [[nodiscard]] bool has(Name name, std::string_view suffix = "weight") const {
        return tensors_.find(full_name(name, suffix)) != nullptr;
    }

    StoredMatrix matrix(Name name, uint32_t rows, uint32_t columns) {
        const FileTensor& tensor = take(full_name(name, "weight"), {columns, rows});
        return {tensor.format, rows, columns, tensor.bytes};
    }

    /// With its scale, if it has one. That of its inputs serves only engines that quantize those to 4 bits.
    StoredMatrix projection(Name name, uint32_t rows, uint32_t columns) {
        StoredMatrix found = matrix(name, rows, columns);
        if (has(name, "scale")) found.scale = vector(name, 1, "scale").front();
        if (has(name, "input_scale")) take(full_name(name, "input_scale"), {1});
        return found;
    }

    std::vector<float> vector(Name name, uint32_t size, std::string_view suffix = "weight") {
        const FileTensor& tensor = take(full_name(name, suffix), {size});
        std::vector<float> values(size);
        tensor.format->decode(tensor.bytes.data(), values);
        return values;
    }

    /// The biases one after another, with zeros for those that are absent; empty if all are.
    std::vector<float> biases(std::initializer_list<Bias> parts, bool required = false) {
        std::vector<float> joined;
        const auto is_wanted = [&](const Bias& part) { return required || has(part.name, "bias"); };
        if (std::ranges::none_of(parts, is_wanted)) return joined;
        for (const Bias& part : parts) {
            const auto values = is_wanted(part) ? vector(part.name, part.size, "bias") : std::vector<float>(part.size);
            joined.insert(joined.end(), values.begin(), values.end());
        }
        return joined;
    }

    void refuse_unused() const {
        for (const FileTensor& tensor : tensors_.all()) {
            if (used_.contains(&tensor) || tensor.name.ends_with(kDerivedSuffix)) continue;
            fail("{}: the tensor \"{}\" has no place in this architecture, and leaving it out could change the results",
                 file_, printable(tensor.name));
        }
    }

private:
    [[nodiscard]] std::string_view spell(Name name) const {
        return kind_ == FileKind::kGguf ? name.gguf : name.hugging_face;
    }

    [[nodiscard]] std::string full_name(Name name, std::string_view suffix) const {
        return fmt::format("{}{}.{}", prefix_, spell(name), suffix);
    }

    const FileTensor& take(const std::string& name, const std::vector<uint64_t>& dims) {
        const FileTensor* tensor = tensors_.find(name);
        if (tensor == nullptr) fail("{}: the tensor {} is missing", file_, name);
        std::vector<uint64_t> found = tensor->dims;
        while (found.size() > dims.size() && found.back() == 1) found.pop_back();
        if (found != dims) {
            fail("{}: the tensor {} is {}, but the model's sizes call for {}", file_, name,
                 fmt::join(found.rbegin(), found.rend(), " x "), fmt::join(dims.rbegin(), dims.rend(), " x "));
        }
        used_.insert(tensor);
        return *tensor;
    }

    const TensorSet& tensors_;
    FileKind kind_;
    const std::string& file_;
    std::string prefix_;
    std::unordered_set<const FileTensor*> used_;
};

StoredLayer bind_layer(Binder& binder, const Architecture& architecture, const Hyperparameters& hyper) {
    const uint32_t width = hyper.width;
    const uint32_t query = hyper.query_width();
    const uint32_t kv = hyper.kv_width();
    const uint32_t ffn = hyper.ffn_width;
    const auto head_norm = [&](Name name) {
        return architecture.head_norms ? binder.vector(name, hyper.heads.size) : std::vector<float>();
    };
    return {
        .attention_norm = binder.vector(kAttentionNorm, width),
        .query = binder.projection(kQuery, query, width),
        .key = binder.projection(kKey, kv, width),
        .value = binder.projection(kValue, kv, width),
        .qkv_bias = binder.biases({{kQuery, query}, {kKey, kv}, {kValue, kv}}, architecture.needs_qkv_bias),
        .query_norm = head_norm(kQueryNorm),
        .key_norm = head_norm(kKeyNorm),
        .attention_output = binder.projection(kAttentionOutput, width, query),
        .attention_output_bias = binder.biases({{kAttentionOutput, width}}),
        .ffn_norm = binder.vector(kFfnNorm, width),
        .gate = binder.projection(kGate, ffn, width),
        .up = binder.projection(kUp, ffn, width),
        .gate_up_bias = binder.biases({{kGate, ffn}, {kUp, ffn}}),
        .down = binder.projection(kDown, width, ffn),
        .down_bias = binder.biases({{kDown, width}}),
    };
}

/// For matrices of one shape.
bool is_copy(const StoredMatrix& a, const StoredMatrix& b) {
    return a.format == b.format && a.scale == b.scale && std::memcmp(a.data.data(), b.data.data(), a.data.size()) == 0;
}

}  // namespace

BoundTensors bind_tensors(const TensorSet& tensors, const Description& description, const std::string& file) {
    const Hyperparameters& hyper = description.hyper;
    Binder binder(tensors, description.kind, file);
    BoundTensors bound;
    StoredWeights& weights = bound.weights;

    weights.embeddings = binder.matrix(kEmbeddings, hyper.vocabulary, hyper.width);
    weights.output_norm = binder.vector(kOutputNorm, hyper.width);
    if (binder.has(kOutput) || !description.may_be_tied) {
        const StoredMatrix output = binder.projection(kOutput, hyper.vocabulary, hyper.width);
        if (!is_copy(output, weights.embeddings)) weights.output = output;  // some tied models store it twice
    }
    if (binder.has(kRopeDivisors)) bound.rope_divisors = binder.vector(kRopeDivisors, description.rope.dimensions / 2);
    for (uint32_t layer = 0; layer < hyper.layers; ++layer) {
        binder.enter_layer(layer);
        weights.layers.push_back(bind_layer(binder, *description.architecture, hyper));
    }
    binder.refuse_unused();
    return bound;
}

}  // namespace vkserve::models
