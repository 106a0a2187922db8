#pragma once

// All text here is valid UTF-8.

#include <string>
#include <string_view>

namespace vkserve {

/// Unicode's normalisation form C.
std::string to_nfc(std::string_view text);

std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);

}  // namespace vkserve
