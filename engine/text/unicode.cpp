#include "engine/text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "engine/base/utf8.h"

namespace vkserve {
namespace {

using Codes = std::vector<utf8proc_int32_t>;

Codes decompose(std::string_view text) {
    Codes codes;
    while (!text.empty()) {
        const auto [code, size] = first_character(text);
        text.remove_prefix(size);
        std::array<utf8proc_int32_t, 4> parts{};  // no canonical decomposition is longer
        const utf8proc_ssize_t count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), parts.data(),
                                                               parts.size(), UTF8PROC_DECOMPOSE, nullptr);
        codes.insert(codes.end(), parts.begin(), parts.begin() + std::clamp<utf8proc_ssize_t>(count, 0, parts.size()));
    }
    return codes;
}

/// utf8proc would do this too, but in time quadratic in a run of marks.
void sort_marks(Codes& codes) {
    const auto combining_class = [](utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; };
    for (auto begin = codes.begin(); begin != codes.end();) {
        const auto end = std::ranges::find(begin + 1, codes.end(), 0, combining_class);
        if (end - begin > 1) std::ranges::stable_sort(begin, end, {}, combining_class);
        begin = end;
    }
}

utf8proc_category_t category_of(char32_t code) { return utf8proc_category(static_cast<utf8proc_int32_t>(code)); }

}  // namespace

bool is_space(char32_t code) {
    const utf8proc_category_t category = category_of(code);
    return (code >= '\t' && code <= '\r') || code == 0x85 || category == UTF8PROC_CATEGORY_ZS ||
           category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

bool is_punctuation(char32_t code) {
    const utf8proc_category_t category = category_of(code);
    return category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO;
}

bool is_invisible(char32_t code) {
    const utf8proc_category_t category = category_of(code);
    return category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_CO;
}

std::string to_nfc(std::string_view text) {
    // Nothing below U+0300, whose first byte is 0xCC, changes.
    if (std::ranges::all_of(text, [](char byte) { return static_cast<unsigned char>(byte) < 0xCC; })) {
        return std::string(text);
    }
    Codes codes = decompose(text);
    sort_marks(codes);
    // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): the options are flags
    const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    codes.resize(static_cast<size_t>(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options)));
    std::string result;
    for (const utf8proc_int32_t code : codes) append_utf8(result, static_cast<char32_t>(code));
    return result;
}

std::string without_accents(std::string_view text) {
    Codes codes = decompose(text);
    sort_marks(codes);
    std::string result;
    for (const utf8proc_int32_t code : codes) {
        if (utf8proc_category(code) != UTF8PROC_CATEGORY_MN) append_utf8(result, static_cast<char32_t>(code));
    }
    return result;
}

std::string to_lowercase(std::string_view text) {
    std::string result;
    while (!text.empty()) {
        const auto [code, size] = first_character(text);
        text.remove_prefix(size);
        append_utf8(result, static_cast<char32_t>(utf8proc_tolower(static_cast<utf8proc_int32_t>(code))));
        if (code == U'\u0130') result += "\u0307";  // the one letter that becomes two characters: I keeps its dot
    }
    return result;
}

std::string_view without_leading_space(std::string_view text) {
    while (is_space(first_character(text).code)) text.remove_prefix(utf8_character_size(text));
    return text;
}

std::string_view without_trailing_space(std::string_view text) {
    for (size_t at = text.size(); at-- > 0;) {
        const auto [code, size] = first_character(text.substr(at));
        if (size == 0) continue;  // inside a character
        if (!is_space(code)) break;
        text = text.substr(0, at);
    }
    return text;
}

}  // namespace vkserve
