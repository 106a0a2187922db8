#pragma once

#include <string>
#include <string_view>

#include "engine/base/json.h"
#include "engine/grammar/limits.h"

namespace vkserve::grammar {

/// What a `$ref` points to, or null. It must be a JSON pointer into the same document.
const Json* resolve_reference(const Json& document, std::string_view reference, Budget& budget);

/// A pointer such as "#/properties/a" to a value within `document`, fit for a message. Empty if it is not there.
std::string place_of(const Json& document, const Json& value);

}  // namespace vkserve::grammar
