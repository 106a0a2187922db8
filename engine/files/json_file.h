#pragma once

#include <filesystem>

#include "engine/base/json.h"

namespace vkserve {

/// Reads a file that holds one JSON object, such as config.json. Errors name the file.
Json read_json_file(const std::filesystem::path& path);

}  // namespace vkserve
