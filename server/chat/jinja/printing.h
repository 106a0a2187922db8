#pragma once

// Values as text. Quotes, brackets, numbers and the like are the template's; an escape has its character's origin.

#include <optional>

#include "server/chat/jinja/value.h"

namespace vkserve::jinja {

/// Python's str and repr.
Text to_text(const Value& value);
Text to_repr(const Value& value);

Text join(const Text& separator, Items items);

/// The options of Python's json.dumps.
struct JsonStyle {
    bool ensure_ascii = false;
    bool sort_keys = false;
    std::optional<Text> indent;  // none: one line
    Text item_separator{", "};
    Text key_separator{": "};
};

Text to_json(const Value& value, const JsonStyle& style);

/// pattern % values
Text format_with_percent(const Text& pattern, const Value& values);

/// pattern.format(arguments)
Text format_with_braces(const Text& pattern, const Arguments& arguments);

}  // namespace vkserve::jinja
