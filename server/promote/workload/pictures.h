#pragma once

// Pictures as requests carry them.

#include <string>
#include <string_view>

#include "engine/base/json.h"

namespace vkserve::promote {

/// Both fail unless the file is a JPEG or a PNG within the server's limits.
std::string picture_base64(std::string_view file);
std::string picture_url(std::string_view file);

/// For a person to read: the base64 of each picture is replaced by its length and the start of its hash.
Json without_base64(Json body);

}  // namespace vkserve::promote
