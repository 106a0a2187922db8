#pragma once

// Characters as Python sees them.

#include <cstddef>
#include <string>
#include <string_view>

#include "engine/base/utf8.h"

namespace vkserve::jinja {

using Character = Utf8Character;

/// Of a text that is not empty. A stray byte counts as one U+FFFD.
Character first_character(std::string_view text);
Character last_character(std::string_view text);

/// Fails on a surrogate or a code past U+10FFFF.
std::string to_utf8(char32_t code);

bool is_space(char32_t code);
bool is_line_break(char32_t code);
bool is_printable(char32_t code);
bool is_letter(char32_t code);
bool is_digit(char32_t code);
bool is_alphanumeric(char32_t code);
bool is_lower(char32_t code);
bool is_upper(char32_t code);
bool is_cased(char32_t code);

/// One character may become several, as ß does in upper case.
std::string to_upper(char32_t code);
std::string to_lower(char32_t code);
std::string to_title(char32_t code);

/// The bytes of white space at either end.
size_t leading_space(std::string_view text);
size_t trailing_space(std::string_view text);

}  // namespace vkserve::jinja
