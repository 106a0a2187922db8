#pragma once

// What a model's metadata says, in one form for every kind of file.

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "engine/models/architecture.h"
#include "engine/models/hyperparameters.h"
#include "engine/models/rope.h"

namespace vkserve {
class Gguf;
}

namespace vkserve::models {

enum class FileKind : uint8_t { kGguf, kHuggingFace };

/// Its numbers are not checked yet.
struct Description {
    std::string file;  // that it came from, for messages
    FileKind kind = FileKind::kGguf;
    const Architecture* architecture = nullptr;
    Hyperparameters hyper;  // without the rotation, and from GGUF without the vocabulary
    Rope rope;
    uint32_t sliding_window = 0;  // 0: none
    bool may_be_tied = false;     // the embeddings serve as the output matrix if there is no other
};

// Both refuse settings that would change the results and that the forward pass does not implement.
Description describe_gguf(const Gguf& file);
Description describe_config(const std::filesystem::path& config_json);

}  // namespace vkserve::models
