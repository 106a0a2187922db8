#include "server/chat/jinja/unicode.h"

#include <utf8proc.h>

#include <array>
#include <cstdint>
#include <span>

#include "engine/base/error.h"

namespace vkserve::jinja {
namespace {

constexpr Character kStrayByte{0xFFFD, 1};

utf8proc_category_t category(char32_t code) { return utf8proc_category(static_cast<int32_t>(code)); }

/// utf8proc maps case one to one. The characters that expand, such as ligatures, are those whose folding does.
std::string raise_case(char32_t code, bool only_first) {
    std::array<int32_t, 4> folded{};
    auto count =
        utf8proc_decompose_char(static_cast<int32_t>(code), folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr);
    if (count <= 1 || category(code) == UTF8PROC_CATEGORY_LU) {
        folded[0] = static_cast<int32_t>(code);
        count = 1;
    }
    std::string result;
    bool raising = true;
    for (const int32_t part : std::span(folded).first(count)) {
        const int32_t raised = only_first ? utf8proc_totitle(part) : utf8proc_toupper(part);
        result += to_utf8(raising ? raised : part);
        if (only_first && is_cased(part)) raising = false;
    }
    return result;
}

}  // namespace

Character first_character(std::string_view text) {
    const Character first = vkserve::first_character(text);
    return first.size > 0 ? first : kStrayByte;
}

Character last_character(std::string_view text) {
    size_t size = 1;
    while (size < 4 && size < text.size() && (text[text.size() - size] & 0xC0) == 0x80) ++size;
    const Character last = first_character(text.substr(text.size() - size));
    return last.size == size ? last : kStrayByte;
}

std::string to_utf8(char32_t code) {
    if (!utf8proc_codepoint_valid(static_cast<int32_t>(code))) fail("U+{:04X} is not a character", uint32_t{code});
    std::string text;
    append_utf8(text, code);
    return text;
}

bool is_line_break(char32_t code) {
    return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 || code == 0x2028 ||
           code == 0x2029;
}

bool is_space(char32_t code) {
    return code == ' ' || code == '\t' || code == 0x1F || is_line_break(code) ||
           (code >= 0x80 && category(code) == UTF8PROC_CATEGORY_ZS);
}

bool is_printable(char32_t code) {
    // The separators and the "other" categories come last, apart from the unassigned, which is first.
    return code == ' ' || (category(code) != UTF8PROC_CATEGORY_CN && category(code) < UTF8PROC_CATEGORY_ZS);
}

bool is_letter(char32_t code) {
    return category(code) >= UTF8PROC_CATEGORY_LU && category(code) <= UTF8PROC_CATEGORY_LO;
}

bool is_digit(char32_t code) { return category(code) == UTF8PROC_CATEGORY_ND; }

bool is_alphanumeric(char32_t code) {
    return is_letter(code) || (category(code) >= UTF8PROC_CATEGORY_ND && category(code) <= UTF8PROC_CATEGORY_NO);
}

bool is_lower(char32_t code) { return category(code) == UTF8PROC_CATEGORY_LL; }
bool is_upper(char32_t code) { return category(code) == UTF8PROC_CATEGORY_LU; }
bool is_cased(char32_t code) { return is_lower(code) || is_upper(code) || category(code) == UTF8PROC_CATEGORY_LT; }

std::string to_upper(char32_t code) { return raise_case(code, false); }
std::string to_title(char32_t code) { return raise_case(code, true); }

std::string to_lower(char32_t code) {
    return code == U'İ' ? "i\u0307" : to_utf8(utf8proc_tolower(static_cast<int32_t>(code)));
}

size_t leading_space(std::string_view text) {
    std::string_view rest = text;
    while (!rest.empty() && is_space(first_character(rest).code)) rest.remove_prefix(first_character(rest).size);
    return text.size() - rest.size();
}

size_t trailing_space(std::string_view text) {
    std::string_view rest = text;
    while (!rest.empty() && is_space(last_character(rest).code)) rest.remove_suffix(last_character(rest).size);
    return text.size() - rest.size();
}

}  // namespace vkserve::jinja
