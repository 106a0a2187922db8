#pragma once

// What a repository holds, and which of its files make a model.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace vkserve::hub {

struct File {
    std::string path;
    uint64_t size = 0;
    std::string hash;  // in hex: the SHA-256 of a Git LFS file, and otherwise Git's SHA-1 of the blob

    bool operator==(const File&) const = default;
};

using Listing = std::vector<File>;

inline constexpr size_t kSha256Digits = 64;

/// The JSON of the hub's `tree` API.
Listing parse_listing(std::string_view json);
std::string dump_listing(const Listing& listing);

/// The parts of one GGUF in order or, if the repository has none, the files of a safetensors model. Their paths are
/// safe to append to a folder. `quant` and `file` may be empty.
Listing choose_files(const Listing& listing, std::string_view quant, std::string_view file);

/// The projectors beside a GGUF model or else at the top, the best first. Their paths are safe too.
Listing find_projectors(const Listing& listing, const File& model);

bool is_gguf(const File& file);

/// Relative, and with no control character, backslash, or part that is empty or begins with a dot.
bool is_safe_path(std::string_view path);

}  // namespace vkserve::hub
