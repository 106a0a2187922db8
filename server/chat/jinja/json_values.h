#pragma once

#include <string_view>

#include "engine/base/json.h"
#include "server/chat/jinja/value.h"

namespace vkserve::jinja {

/// Every string and key in the result is a copy, with the given origin.
Value from_json(const Json& json, Origin origin);

/// Fails unless `text` is JSON.
Value from_json_text(const Text& text);

}  // namespace vkserve::jinja
