#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace vkserve {

/// Without the spaces, tabs and line ends at either end.
std::string_view trimmed(std::string_view text);

/// The parts between separators, trimmed. Empty ones are left out.
std::vector<std::string_view> split_trimmed(std::string_view text, char separator);

std::string ascii_lowercase(std::string_view text);

/// `prefix`, and 96 random bits in hexadecimal.
std::string random_id(std::string_view prefix);

}  // namespace vkserve
