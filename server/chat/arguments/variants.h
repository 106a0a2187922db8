#pragma once

// Tagged arguments spell strings in one way and all other values in another, so their schemas are taken apart by type.

#include <nlohmann/json.hpp>

#include <map>
#include <string>
#include <vector>

#include "engine/base/json.h"

namespace vkserve::chat {

/// A schema whose values have one type.
struct Variant {
    std::string type;  // as JSON Schema names it
    Json schema;

    /// For null, true and false.
    [[nodiscard]] bool takes_word(const Json& value) const;
};

/// The variants of the schemas within one document, which must outlive it.
class Variants {
public:
    explicit Variants(const Json& document) : document_(&document) {}

    /// Together they take all that `schema` takes. None: it does not tell its types, or has too many variants.
    std::vector<const Variant*> of(const Json& schema);

private:
    /// False if the schema does not tell its types.
    bool collect(const Json& schema, size_t& visits, std::vector<const Variant*>& variants);

    const Json* document_;
    std::map<const Json*, std::vector<Variant>> split_;  // so that many references to a schema cost no more than one
};

/// The document itself, or the schema that its `$ref` leads to in the end.
const Json& root_schema(const Json& document);

/// Null unless the schema has a member of that name and type.
const Json* member(const Json& schema, std::string_view name, Json::value_t type);

}  // namespace vkserve::chat
