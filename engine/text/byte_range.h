#pragma once

#include <cstddef>

namespace vkserve {

/// The bytes [begin, end) of a text.
struct ByteRange {
    size_t begin;
    size_t end;

    bool operator==(const ByteRange&) const = default;
};

}  // namespace vkserve
