#pragma once

#include "engine/grammar/schema/reader.h"

namespace vkserve::grammar {

/// Whether a given value is valid, as far as the supported keywords tell.
struct Validity {
    bool refuted = false;
    std::optional<Gap> doubt;  // a keyword that may yet refute it

    [[nodiscard]] bool is_certain() const { return !refuted && !doubt; }
};

/// `depth` counts the calls that this one is within.
Validity validate(Reader& reader, const Terms& terms, const Json& value, size_t depth = 0);
Validity validate(Reader& reader, const Shape& shape, const Json& value, size_t depth = 0);

/// The same for a value that is known to be among the shape's own, if it has any.
Validity validate_listed(Reader& reader, const Shape& shape, const Json& value, size_t depth = 0);

}  // namespace vkserve::grammar
