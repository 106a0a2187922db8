#include <nlohmann/json.hpp>

#include <algorithm>
#include <functional>
#include <limits>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "engine/files/json_file.h"
#include "engine/files/mapped_file.h"
#include "engine/models/description.h"

namespace vkserve::models {
namespace {

bool is_count(const Json& value) { return value.is_number_unsigned() && value <= std::numeric_limits<uint32_t>::max(); }

/// An object in config.json. A null is the same as an absent key.
class Config {
public:
    Config(const Json& object, std::string file) : object_(object), file_(std::move(file)) {}

    [[nodiscard]] const std::string& file() const { return file_; }
    [[nodiscard]] bool has(const char* key) const { return find(key) != nullptr; }

    [[nodiscard]] uint32_t count(const char* key, std::optional<uint32_t> fallback = {}) const {
        return get(key, fallback, is_count, "a count");
    }
    [[nodiscard]] double number(const char* key, std::optional<double> fallback = {}) const {
        return get(key, fallback, std::mem_fn(&Json::is_number), "a number");
    }
    [[nodiscard]] bool flag(const char* key, bool fallback) const {
        return get<bool>(key, fallback, std::mem_fn(&Json::is_boolean), "true or false");
    }
    [[nodiscard]] std::string text(const char* key, std::optional<std::string> fallback = {}) const {
        return get(key, std::move(fallback), std::mem_fn(&Json::is_string), "a string");
    }

    /// An absent one is empty.
    [[nodiscard]] std::vector<uint32_t> counts(const char* key) const {
        const auto are_counts = [](const Json& list) { return list.is_array() && std::ranges::all_of(list, is_count); };
        return get<std::vector<uint32_t>>(key, std::vector<uint32_t>(), are_counts, "a list of counts");
    }

    /// An absent one is empty.
    [[nodiscard]] Config object(const char* key) const {
        static const Json empty = Json::object();
        const Json* value = find(key);
        if (value != nullptr && !value->is_object()) fail("{}: {} must be an object", file_, key);
        return {value != nullptr ? *value : empty, file_};
    }

private:
    [[nodiscard]] const Json* find(const char* key) const {
        const auto entry = object_.find(key);
        return entry == object_.end() || entry->is_null() ? nullptr : &*entry;
    }

    template <typename T, typename Check>
    T get(const char* key, std::optional<T> fallback, Check is_valid, std::string_view expected) const {
        const Json* value = find(key);
        if (value == nullptr && !fallback) fail("{}: {} is missing", file_, key);
        if (value == nullptr) return *std::move(fallback);
        if (!is_valid(*value)) fail("{}: {} must be {}", file_, key, expected);
        return value->get<T>();
    }

    const Json& object_;
    std::string file_;
};

void refuse_unsupported(const Config& config, const Architecture& architecture) {
    if (config.has("quantization_config")) {
        fail("{}: quantized safetensors are not supported; use the original weights or a GGUF file", config.file());
    }
    const auto expect = [&](const char* key, std::string_view what, const char* usual) {
        if (const std::string value = config.text(key, usual); value != usual) {
            fail("{}: the {} \"{}\" is not supported, only {}", config.file(), what, printable(value), usual);
        }
    };
    expect("hidden_act", "activation", architecture.encodes ? "gelu" : "silu");
    if (!architecture.encodes) return;
    expect("position_embedding_type", "position embedding", "absolute");
    if (config.flag("is_decoder", false)) fail("{}: is_decoder is not supported", config.file());
}

Hyperparameters read_sizes(const Config& config, const Architecture& architecture) {
    const uint32_t width = config.count("hidden_size");
    const uint32_t query = config.count("num_attention_heads");
    const ops::Heads heads{.query = query,
                           .kv = config.count("num_key_value_heads", query),
                           .size = config.count("head_dim", width / std::max(query, 1U))};
    const uint32_t layers =
        check_range(config.file(), "number of layers", config.count("num_hidden_layers"), kMaxLayers);
    return {
        .layers = std::vector(layers, plain_layer(heads, config.count("intermediate_size"))),
        .width = width,
        .vocabulary = config.count("vocab_size"),
        .context = config.count("max_position_embeddings"),
        .norm_epsilon = static_cast<float>(architecture.encodes ? config.number("layer_norm_eps", 1e-12)
                                                                : config.number("rms_norm_eps", 1e-6)),
    };
}

/// Despite its name, the list has a 1 for each layer that rotates.
void skip_rotations(const Config& config, std::vector<LayerShape>& layers) {
    const std::vector<uint32_t> rotates = config.counts("no_rope_layers");
    if (!rotates.empty() && rotates.size() < layers.size()) fail("{}: no_rope_layers is too short", config.file());
    const uint32_t period =
        check_range(config.file(), "no_rope_layer_interval", config.count("no_rope_layer_interval", 4), kMaxLayers);
    for (size_t i = 0; i < layers.size(); ++i) {
        if (rotates.empty() ? (i + 1) % period == 0 : rotates[i] == 0) layers[i].rotation.reset();
    }
}

YarnScaling read_yarn(const Config& scaling, uint32_t context) {
    YarnScaling yarn{
        .factor = scaling.number("factor"),
        .original_context = scaling.number("original_max_position_embeddings", context),
        .low_turns = scaling.number("beta_slow", 1),
        .high_turns = scaling.number("beta_fast", 32),
        .whole_pairs = scaling.flag("truncate", true),
    };
    const double strength = scaling.number("mscale", 0);
    const double divisor_strength = scaling.number("mscale_all_dim", 0);
    if (scaling.has("attention_factor")) {
        yarn.magnitude = scaling.number("attention_factor");
    } else if (strength != 0 && divisor_strength != 0) {
        yarn.magnitude = yarn_magnitude(yarn.factor, strength) / yarn_magnitude(yarn.factor, divisor_strength);
    }
    return yarn;
}

Rope read_rope(const Config& config, const Hyperparameters& hyper) {
    // transformers 5 renamed the object and moved rope_theta into it.
    const Config scaling = config.object(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
    if (scaling.number("partial_rotary_factor", config.number("partial_rotary_factor", 1)) != 1) {
        fail("{}: partial_rotary_factor is not supported", config.file());
    }
    Rope rope{
        .pairing = ops::RopePairs::kHalves,
        .dimensions = hyper.layers.front().heads.size,
        .base = scaling.number("rope_theta", config.number("rope_theta", 10000)),
    };
    const std::string type = scaling.text("rope_type", scaling.text("type", "default"));
    if (type == "linear") {
        rope.scaling = LinearScaling{scaling.number("factor")};
    } else if (type == "llama3") {
        rope.scaling = Llama3Scaling{
            .factor = scaling.number("factor"),
            .original_context = scaling.number("original_max_position_embeddings"),
            .low_turns = scaling.number("low_freq_factor"),
            .high_turns = scaling.number("high_freq_factor"),
        };
    } else if (type == "yarn") {
        rope.scaling = read_yarn(scaling, hyper.context);
    } else if (type != "default") {
        fail("{}: the RoPE scaling \"{}\" is not supported", config.file(), printable(type));
    }
    return rope;
}

}  // namespace

Description describe_config(const std::filesystem::path& config_json) {
    const Json root = read_json_file(config_json);
    const Config config(root, printable_path(config_json));
    const Architecture& architecture =
        find_architecture(&Architecture::model_type, config.text("model_type"), config.file());
    refuse_unsupported(config, architecture);

    const Hyperparameters hyper = read_sizes(config, architecture);
    Description description{
        .file = config.file(),
        .kind = FileKind::kHuggingFace,
        .architecture = &architecture,
        .hyper = hyper,
        .ropes = {read_rope(config, hyper)},
        .doubtful_window = config.flag("use_sliding_window", true) ? config.count("sliding_window", 0) : 0,
        .may_be_tied = config.flag("tie_word_embeddings", architecture.name == "smollm3"),
    };
    if (architecture.name == "smollm3") skip_rotations(config, description.hyper.layers);
    if (architecture.encodes) make_encoder(description);
    return description;
}

}  // namespace vkserve::models
