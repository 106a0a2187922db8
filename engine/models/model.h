#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/files/tensor_set.h"
#include "engine/images/recipe.h"
#include "engine/models/hyperparameters.h"
#include "engine/models/open_options.h"
#include "engine/models/weights.h"
#include "engine/text/vocabulary.h"

namespace vkserve::models {

struct Projector;

/// A model whose files are mapped and checked. Nothing of it is on a device yet.
struct Model {
    std::filesystem::path path;
    std::string name;          // the file's own name for it, else that of the file or folder
    std::string architecture;  // as GGUF spells it: "llama"
    uint64_t parameters = 0;
    uint64_t bytes = 0;  // of all the tensors
    Hyperparameters hyper;
    StoredWeights weights;
    Vocabulary vocabulary;                   // has at most hyper.vocabulary pieces
    std::shared_ptr<const TensorSet> files;  // keeps `weights` mapped
    std::vector<std::shared_ptr<const TensorSet>> adapter_files;
    std::optional<images::Recipe> image_recipe;  // if it takes images
    std::shared_ptr<const Projector> projector;  // likewise
    std::shared_ptr<const Model> draft;          // a small model with the same tokens, or null
};

/// Opens a GGUF file, a Hugging Face folder (config.json and safetensors), or a .safetensors file in such a folder.
/// It reads no weights, so it is quick. An error names the file and the cause. A draft model that
/// cannot be used is only a warning, as no answer depends on it.
std::shared_ptr<const Model> open_model(const std::filesystem::path& path, const OpenOptions& options = {});

void warn_of_unused_draft(std::string_view cause);

}  // namespace vkserve::models
