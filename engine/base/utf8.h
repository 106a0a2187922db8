#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace vkserve {

/// The length in bytes of the well-formed character that `text` starts with; 0 if there is none.
size_t utf8_character_size(std::string_view text);

/// The length in bytes of the longest prefix of `text` that is well-formed UTF-8.
size_t valid_utf8_prefix(std::string_view text);

/// Makes text from a file or a request fit for a message or a log: one line of valid UTF-8, in which control
/// characters and stray bytes are escaped, and "..." stands for whatever follows the first `max_bytes`.
std::string printable(std::string_view text, size_t max_bytes = 100);

}  // namespace vkserve
