#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

namespace vkserve::api {

/// In the standard alphabet, with padding. There are fewer than 2^30 bytes.
std::string to_base64(std::span<const std::byte> bytes);

/// Takes both alphabets and white space, with or without padding. Nothing if that is not what `digits` holds.
std::optional<std::string> from_base64(std::string digits);

}  // namespace vkserve::api
