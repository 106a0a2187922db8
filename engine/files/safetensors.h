#pragma once

#include <filesystem>

#include "engine/files/tensor_set.h"

namespace vkserve {

/// Reads one .safetensors file, or a Hugging Face folder: its model.safetensors, or else the shards that its
/// model.safetensors.index.json lists. Tensors are F32, F16 or BF16; any other type is refused by name.
TensorSet read_safetensors(const std::filesystem::path& path);

}  // namespace vkserve
