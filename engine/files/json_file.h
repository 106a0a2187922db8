#pragma once

#include <cstddef>
#include <filesystem>
#include <string_view>

#include "engine/base/json.h"

namespace vkserve {

inline constexpr size_t kMaxJsonFileBytes = size_t{256} << 20;
inline constexpr JsonLimits kJsonFileLimits{.keys = size_t{1} << 21};  // a vocabulary is one object

/// Reads a file that holds one JSON object, such as config.json. Errors name the file.
Json read_json_file(const std::filesystem::path& path);

/// The value under `key`; a null value if there is none, or if `object` is no object.
const Json& json_member(const Json& object, std::string_view key);

}  // namespace vkserve
