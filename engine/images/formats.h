#pragma once

#include <cstdint>
#include <string_view>

namespace vkserve::images {

enum class Format : uint8_t { kJpeg, kPng };

/// Told by the first bytes. Fails for any other format, and names it if it is a known one.
Format format_of(std::string_view file);

}  // namespace vkserve::images
