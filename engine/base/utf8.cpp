#include "engine/base/utf8.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>

namespace vkserve {
namespace {

/// Control characters, and those that break a line or reorder it on a screen.
bool disturbs_a_line(char32_t code) {
    return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
           (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

Utf8Character first_character(std::string_view text) {
    if (text.empty()) return {};
    const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
    if (bytes[0] < 0x80) return {bytes[0], 1};
    utf8proc_int32_t code = 0;
    const utf8proc_ssize_t size = utf8proc_iterate(bytes, static_cast<utf8proc_ssize_t>(text.size()), &code);
    if (size <= 0) return {};
    return {static_cast<char32_t>(code), static_cast<size_t>(size)};
}

size_t valid_utf8_prefix(std::string_view text) {
    size_t at = 0;
    while (const size_t size = utf8_character_size(text.substr(at))) at += size;
    return at;
}

void append_utf8(std::string& text, char32_t code) {
    std::array<utf8proc_uint8_t, 4> bytes{};
    const utf8proc_ssize_t size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
    text.append(bytes.begin(), bytes.begin() + size);
}

std::string printable(std::string_view text, size_t max_bytes) {
    std::string result;
    for (size_t at = 0; at < text.size();) {
        const Utf8Character character = first_character(text.substr(at));
        const std::string_view bytes = text.substr(at, std::max<size_t>(character.size, 1));
        at += bytes.size();
        if (at > max_bytes) return result + "...";
        if (character.size > 0 && !disturbs_a_line(character.code)) {
            result += bytes;
        } else {
            for (const char byte : bytes) result += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
        }
    }
    return result;
}

}  // namespace vkserve
