#pragma once

// The one way that JSON text is read and written. Include <nlohmann/json.hpp> to look inside a value.

#include <nlohmann/json_fwd.hpp>

#include <cstddef>
#include <string>
#include <string_view>

namespace vkserve {

/// Keeps keys in their order, which shows in prompts. Finding or adding a key takes time linear in the object's size.
using Json = nlohmann::ordered_json;

struct JsonLimits {
    size_t depth = 128;   // copying, comparing and dumping a value recurse
    size_t keys = 10000;  // in one object
};

/// Parses in linear time. Of equal keys the last value wins. Errors begin with `subject`, such as "the request body".
Json parse_json(std::string_view text, std::string_view subject, const JsonLimits& limits = {});

/// Never throws on invalid UTF-8, which becomes U+FFFD. A negative `indent` gives one line without spaces.
std::string dump_json(const Json& value, int indent = -1);

}  // namespace vkserve
