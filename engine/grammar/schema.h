#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/base/json.h"
#include "engine/grammar/builder.h"

namespace vkserve::grammar {

/// Strings that stand between two markers and have no escapes, as some models write them.
struct RawStrings {
    Node opening;
    Node closing;
    std::vector<std::string> forbidden;  // within the string: the closing marker, if that is plain text
};

/// How values are spelled. The default is JSON.
struct Notation {
    std::optional<RawStrings> strings;
    bool bare_keys = false;    // without quotes
    bool compact = false;      // no white space between the parts
    bool sorted_keys = false;  // properties come in alphabetical order, not in the schema's
};

struct SchemaOptions {
    Notation notation;
    /// The schema that `$ref` points into, if the one to add is only a part of it.
    const Json* document = nullptr;
    /// Null: what cannot be enforced is an Error that names the keyword and its place. Otherwise it is left out, so
    /// that the language grows, and is described here.
    std::vector<std::string>* loosened = nullptr;
};

/// Adds the values that a JSON Schema takes, without white space before or after.
Node add_schema(Builder& builder, const Json& schema, const SchemaOptions& options = {});

/// Whether `value` is valid under the schema, in any spelling. Fails if that turns on a keyword that is not supported.
bool satisfies(const Json& value, const Json& schema);

}  // namespace vkserve::grammar
