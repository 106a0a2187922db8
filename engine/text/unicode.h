#pragma once

// All text here is valid UTF-8.

#include <string>
#include <string_view>

namespace vkserve {

/// Unicode's normalisation form C.
std::string to_nfc(std::string_view text);

/// Decomposes the text, and drops the marks that take no space.
std::string without_accents(std::string_view text);

/// Character by character, so a sigma at the end of a word is like any other.
std::string to_lowercase(std::string_view text);

/// Unicode's White_Space property.
bool is_space(char32_t code);
bool is_punctuation(char32_t code);
/// A control, format or private-use character.
bool is_invisible(char32_t code);

std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);

}  // namespace vkserve
