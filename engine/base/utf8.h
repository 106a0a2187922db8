#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace vkserve {

struct Utf8Character {
    char32_t code = 0;
    size_t size = 0;  // in bytes
};

/// The well-formed character that `text` starts with; its size is 0 if there is none.
Utf8Character first_character(std::string_view text);

inline size_t utf8_character_size(std::string_view text) { return first_character(text).size; }

void append_utf8(std::string& text, char32_t code);

/// The length in bytes of the longest prefix of `text` that is well-formed UTF-8.
size_t valid_utf8_prefix(std::string_view text);

/// Makes text from a file or a request fit for a message or a log: one line of valid UTF-8, in which control
/// characters and stray bytes are escaped, and "..." stands for whatever follows the first `max_bytes`.
std::string printable(std::string_view text, size_t max_bytes = 100);

}  // namespace vkserve
