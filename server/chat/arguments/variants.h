#pragma once

// Tagged arguments spell strings in one way and all other values in another, so their schemas are taken apart by type.

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

#include "engine/base/json.h"

namespace vkserve::chat {

/// A schema whose values have one type.
struct Variant {
    std::string type;  // as JSON Schema names it
    Json schema;
};

/// Together they take all that `schema` takes. None: it does not tell its types, or has too many variants.
std::vector<Variant> variants_of(const Json& schema, const Json& document);

/// The schema itself, or the one that its `$ref` leads to in the end.
const Json& follow_references(const Json& schema, const Json& document);

}  // namespace vkserve::chat
