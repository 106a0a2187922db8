#include "engine/models/model.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <system_error>

#include "engine/base/error.h"
#include "engine/files/gguf.h"
#include "engine/files/safetensors.h"
#include "engine/models/description.h"
#include "engine/models/tensors.h"

namespace vkserve::models {
namespace {

// Several times what any published model has, and small enough that products of sizes cannot overflow.
constexpr uint32_t kMaxLayers = 1024;
constexpr uint32_t kMaxWidth = 1U << 16;
constexpr uint32_t kMaxFfnWidth = 1U << 18;
constexpr uint32_t kMaxHeads = 1024;
constexpr uint32_t kMaxVocabulary = 1U << 21;
constexpr uint32_t kMaxContext = 1U << 26;

void check_sizes(const Description& description) {
    const std::string& file = description.file;
    const Hyperparameters& hyper = description.hyper;
    const auto check_range = [&](std::string_view what, uint32_t value, uint32_t most) {
        if (value == 0 || value > most) fail("{}: the {} is {}, but must be from 1 to {}", file, what, value, most);
    };
    const auto check_even = [&](std::string_view what, uint32_t value, uint32_t most) {
        check_range(what, value, most);
        if (value % 2 != 0) fail("{}: the {} is {}, but must be even", file, what, value);
    };
    check_range("number of layers", hyper.layers, kMaxLayers);
    check_range("width", hyper.width, kMaxWidth);
    check_range("feed-forward width", hyper.ffn_width, kMaxFfnWidth);
    check_range("number of heads", hyper.heads.query, kMaxHeads);
    check_range("number of KV heads", hyper.heads.kv, hyper.heads.query);
    check_even("head size", hyper.heads.size, ops::kMaxHeadSize);
    check_even("number of rotated dimensions", description.rope.dimensions, hyper.heads.size);
    check_range("size of the vocabulary", hyper.vocabulary, kMaxVocabulary);
    check_range("context length", hyper.context, kMaxContext);
    if (hyper.heads.query % hyper.heads.kv != 0) {
        fail("{}: {} heads cannot share {} KV heads evenly", file, hyper.heads.query, hyper.heads.kv);
    }
    if (!(hyper.norm_epsilon > 0 && hyper.norm_epsilon < 1)) {
        fail("{}: the norm's epsilon is {}, but must be between 0 and 1", file, hyper.norm_epsilon);
    }
}

/// Qwen's instructions turn YaRN on and leave the context at the original one, which converters then copy.
uint32_t scaled_context(const Description& description) {
    const uint32_t stated = description.hyper.context;
    const auto* yarn = std::get_if<YarnScaling>(&description.rope.scaling);
    if (yarn == nullptr) return stated;
    return static_cast<uint32_t>(std::clamp<double>(yarn->original_context * yarn->factor, stated, kMaxContext));
}

/// Within its window, sliding attention is plain attention.
uint32_t usable_context(const Description& description) {
    const uint32_t context = scaled_context(description);
    const uint32_t window = description.sliding_window;
    if (window == 0 || window >= context) return context;
    spdlog::warn("{}: sliding-window attention is not supported, so the context is limited to the window of {} tokens",
                 description.file, window);
    return window;
}

/// Fills in the rest of a model that has its path, name, vocabulary and files.
std::shared_ptr<const Model> complete(Model model, Description description) {
    check_sizes(description);
    if (model.vocabulary.pieces.size() > description.hyper.vocabulary) {
        fail("{}: the tokenizer has {} tokens, but the model only {}", model.vocabulary.source,
             model.vocabulary.pieces.size(), description.hyper.vocabulary);
    }
    BoundTensors bound = bind_tensors(*model.files, description, printable_path(model.path));
    description.rope.divisors = std::move(bound.rope_divisors);
    std::optional<Rotation> rotation = make_rotation(description.rope);
    if (!rotation) fail("{}: the RoPE base or scaling is not a positive number", description.file);

    model.architecture = description.architecture->name;
    model.hyper = description.hyper;
    model.hyper.context = usable_context(description);
    model.hyper.rotation = *std::move(rotation);
    model.weights = std::move(bound.weights);
    for (const FileTensor& tensor : model.files->all()) {
        model.bytes += tensor.bytes.size();
        model.parameters += tensor.bytes.size() / tensor.format->block_bytes * tensor.format->block_values;
    }
    return std::make_shared<const Model>(std::move(model));
}

std::shared_ptr<const Model> open_gguf(const std::filesystem::path& path) {
    const auto file = std::make_shared<const Gguf>(path);
    Description description = describe_gguf(*file);
    const std::optional<std::string_view> name = file->find<std::string_view>("general.name");
    Model model{
        .path = path,
        .name = name ? std::string(*name) : path.stem().string(),
        .vocabulary = read_gguf_vocabulary(*file),
        .files = {file, &file->tensors()},
    };
    description.hyper.vocabulary = static_cast<uint32_t>(model.vocabulary.pieces.size());
    return complete(std::move(model), std::move(description));
}

/// Hugging Face's cache keeps a model in models--OWNER--NAME/snapshots/COMMIT.
std::string folder_name(const std::filesystem::path& folder) {
    const std::filesystem::path full = std::filesystem::canonical(folder);
    const std::string repository = full.parent_path().parent_path().filename().string();
    if (full.parent_path().filename() != "snapshots" || !repository.starts_with("models--")) return full.filename();
    return repository.substr(repository.rfind("--") + 2);
}

std::shared_ptr<const Model> open_folder(const std::filesystem::path& folder, const std::filesystem::path& path) {
    Description description = describe_config(folder / "config.json");
    // One shard stands for them all.
    const bool sharded = std::filesystem::exists(folder / "model.safetensors.index.json");
    Model model{
        .path = path,
        .name = folder_name(folder),
        .vocabulary = read_folder_vocabulary(folder),
        .files = std::make_shared<const TensorSet>(read_safetensors(sharded ? folder : path)),
    };
    return complete(std::move(model), std::move(description));
}

}  // namespace

std::shared_ptr<const Model> open_model(const std::filesystem::path& path) {
    std::error_code unreadable;  // opening the file says why
    if (std::filesystem::is_directory(path, unreadable)) return open_folder(path, path);
    if (path.extension() == ".safetensors" && std::filesystem::exists(path, unreadable)) {
        return open_folder(path.has_parent_path() ? path.parent_path() : ".", path);
    }
    return open_gguf(path);
}

}  // namespace vkserve::models
