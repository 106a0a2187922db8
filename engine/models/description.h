#pragma once

// What a model's metadata says, in one form for every kind of file.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/models/architecture.h"
#include "engine/models/hyperparameters.h"
#include "engine/models/rope.h"

namespace vkserve {
class Gguf;
}

namespace vkserve::models {

enum class FileKind : uint8_t { kGguf, kHuggingFace };

/// Its numbers are not checked yet, but for that of the layers.
struct Description {
    std::string file;  // that it came from, for messages
    FileKind kind = FileKind::kGguf;
    const Architecture* architecture = nullptr;
    Hyperparameters hyper;                 // without the rotations, and from GGUF without the vocabulary
    std::vector<Rope> ropes;               // which become those; any divisors among the tensors are for the first
    uint32_t doubtful_window = 0;          // one that is stated for layers that we do not know; 0: none
    uint32_t short_context = 0;            // see Rotation
    uint32_t prediction_layers = 0;        // after the others, for guessing later tokens; see Predictor
    bool may_be_tied = false;              // the embeddings serve as the output matrix if there is no other
    std::optional<RopeSections> sections;  // which matter only with images: text is the same along every axis
    uint32_t deep_image_planes = 0;        // those of an ImageEmbedding after the first
};

/// Fails, naming `file` and `what`, unless the value is from 1 to `most`. Returns it.
uint32_t check_range(std::string_view file, std::string_view what, uint32_t value, uint32_t most);

/// Fails unless every number is one that the ops can work with.
void check_sizes(const Description& description);

/// A layer of plain attention.
LayerShape plain_layer(ops::Heads heads, uint32_t ffn_width);

/// Turns the description of a plain transformer into that of BERT.
void make_encoder(Description& description);

// Both refuse settings that would change the results and that the forward pass does not implement.
Description describe_gguf(const Gguf& file);
Description describe_config(const std::filesystem::path& config_json);

}  // namespace vkserve::models
