#include "engine/models/model.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <system_error>

#include "engine/base/error.h"
#include "engine/files/gguf.h"
#include "engine/files/safetensors.h"
#include "engine/models/description.h"
#include "engine/models/open_projector.h"
#include "engine/models/tensors.h"

namespace vkserve::models {
namespace {

/// Qwen's instructions turn YaRN on and leave the context at the original one, which converters then copy.
uint32_t scaled_context(const Description& description) {
    const uint32_t stated = description.hyper.context;
    const auto* yarn =
        description.ropes.empty() ? nullptr : std::get_if<YarnScaling>(&description.ropes.front().scaling);
    if (yarn == nullptr) return stated;
    return static_cast<uint32_t>(std::clamp<double>(yarn->original_context * yarn->factor, stated, kMaxContext));
}

/// Within its window, sliding attention is plain attention.
uint32_t usable_context(const Description& description) {
    const uint32_t context = scaled_context(description);
    const uint32_t window = description.doubtful_window;
    if (window == 0 || window >= context) return context;
    spdlog::warn(
        "{}: this architecture has no sliding windows here, so the context is limited to the window of {} tokens",
        description.file, window);
    return window;
}

/// A model and its tuned version often differ in a few special tokens, and in the padding of their vocabularies.
void check_draft(const Model& draft, const Vocabulary& vocabulary) {
    constexpr size_t kTokensForOneDifference = 100;
    if (draft.hyper.encodes) fail("{}: an encoder cannot generate text", printable_path(draft.path));
    const std::vector<Piece>& own = draft.vocabulary.pieces;
    size_t different = 0;
    for (size_t token = 0; token < vocabulary.pieces.size(); ++token) {
        different += token >= own.size() || own[token].text != vocabulary.pieces[token].text ? 1 : 0;
    }
    if (different * kTokensForOneDifference <= vocabulary.pieces.size()) return;
    fail("{}: it lacks {} of the model's {} tokens, or numbers them differently", printable_path(draft.path), different,
         vocabulary.pieces.size());
}

std::shared_ptr<const Model> open_draft(const Model& model, const OpenOptions& options) {
    if (options.draft.empty()) return nullptr;
    try {
        std::shared_ptr<const Model> draft = open_model(options.draft, {.quantize = options.quantize});
        check_draft(*draft, model.vocabulary);
        return draft;
    } catch (const Error& error) {
        warn_of_unused_draft(error.what());
        return nullptr;
    }
}

/// Only Qwen3.5's is known. It is like that model's layers of attention. Some files count it and leave it out.
void describe_predictor(const Model& model, Description& description) {
    const std::vector<LayerShape>& layers = description.hyper.layers;
    const auto attention = std::ranges::find_if(layers, &LayerShape::has_cache);
    const bool is_there = description.prediction_layers > 0 &&
                          model.files->find(fmt::format("blk.{}.nextn.eh_proj.weight", layers.size())) != nullptr;
    if (model.draft) {
        spdlog::warn("--spec-type draft-mtp has no effect beside a draft model");
    } else if (is_there && description.hyper.is_recurrent() && attention != layers.end()) {
        description.hyper.predictor = *attention;
    } else {
        spdlog::warn("--spec-type draft-mtp has no effect: {} is not a Qwen3.5 file with a prediction layer",
                     description.file);
    }
}

/// Fills in the rest of a model that has its path, name, vocabulary and files.
std::shared_ptr<const Model> complete(Model model, Description description, const OpenOptions& options) {
    check_sizes(description);
    if (model.vocabulary.pieces.size() > description.hyper.vocabulary) {
        fail("{}: the tokenizer has {} tokens, but the model only {}", model.vocabulary.source,
             model.vocabulary.pieces.size(), description.hyper.vocabulary);
    }
    model.draft = open_draft(model, options);
    if (options.predicts) describe_predictor(model, description);
    Binder binder(*model.files, description, options, printable_path(model.path));
    model.weights = description.hyper.encodes ? bind_encoder(binder, description) : bind_decoder(binder, description);
    binder.refuse_unused();
    model.adapter_files = binder.adapters().files();

    if (!options.projector.empty()) {
        model.projector = open_projector(options, description);
        model.image_recipe = model.projector->recipe;
    }

    model.architecture = description.architecture->name;
    model.hyper = description.hyper;
    model.hyper.context = usable_context(description);
    for (const Rope& rope : description.ropes) {
        std::optional<Rotation> rotation = make_rotation(rope, description.short_context);
        if (!rotation) fail("{}: the RoPE base or scaling is not a positive number", description.file);
        if (model.hyper.images.has_axes && description.sections) {
            rotation->frequencies = spread_over_axes(rotation->frequencies, *description.sections);
        }
        model.hyper.rotations.push_back(*std::move(rotation));
    }
    for (const FileTensor& tensor : model.files->all()) {
        model.bytes += tensor.bytes.size();
        model.parameters += tensor.bytes.size() / tensor.format->block_bytes * tensor.format->block_values;
    }
    return std::make_shared<const Model>(std::move(model));
}

std::shared_ptr<const Model> open_gguf(const std::filesystem::path& path, const OpenOptions& options) {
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
    return complete(std::move(model), std::move(description), options);
}

/// Hugging Face's cache keeps a model in models--OWNER--NAME/snapshots/COMMIT.
std::string folder_name(const std::filesystem::path& folder) {
    const std::filesystem::path full = std::filesystem::canonical(folder);
    const std::string repository = full.parent_path().parent_path().filename().string();
    if (full.parent_path().filename() != "snapshots" || !repository.starts_with("models--")) return full.filename();
    return repository.substr(repository.rfind("--") + 2);
}

std::shared_ptr<const Model> open_folder(const std::filesystem::path& folder, const std::filesystem::path& path,
                                         const OpenOptions& options) {
    Description description = describe_config(folder / "config.json");
    // One shard stands for them all.
    const bool sharded = std::filesystem::exists(folder / "model.safetensors.index.json");
    Model model{
        .path = path,
        .name = folder_name(folder),
        .vocabulary = read_folder_vocabulary(folder),
        .files = std::make_shared<const TensorSet>(read_safetensors(sharded ? folder : path)),
    };
    return complete(std::move(model), std::move(description), options);
}

}  // namespace

void warn_of_unused_draft(std::string_view cause) { spdlog::warn("the draft model is not used: {}", cause); }

std::shared_ptr<const Model> open_model(const std::filesystem::path& path, const OpenOptions& options) {
    std::error_code unreadable;  // opening the file says why
    if (std::filesystem::is_directory(path, unreadable)) return open_folder(path, path, options);
    if (path.extension() == ".safetensors" && std::filesystem::exists(path, unreadable)) {
        return open_folder(path.has_parent_path() ? path.parent_path() : ".", path, options);
    }
    return open_gguf(path, options);
}

}  // namespace vkserve::models
