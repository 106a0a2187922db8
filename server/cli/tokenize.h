#pragma once

#include <filesystem>

namespace vkserve::cli {

/// Prints the token ids of standard input on one line, with nothing added and control tokens parsed. `model` is a
/// GGUF file, which may hold only a vocabulary, or a Hugging Face folder.
void run_tokenize(const std::filesystem::path& model);

}  // namespace vkserve::cli
