#include "server/chat/jinja/strings.h"

#include <algorithm>
#include <cstring>

#include "engine/base/error.h"

namespace vkserve::jinja {
namespace {

Character character_at(std::string_view text, Side side) {
    return side == Side::kLeft ? first_character(text) : last_character(text);
}

/// Removes `bytes` at one side of `text`, and returns them.
Text cut(Text& text, size_t bytes, Side side) {
    const size_t middle = side == Side::kLeft ? bytes : text.size() - bytes;
    const Text left = text.slice(0, middle);
    const Text right = text.from(middle);
    text = side == Side::kLeft ? right : left;
    return side == Side::kLeft ? left : right;
}

/// Removes characters at one side of `text` for as long as their code and bytes pass `test`, and returns them.
template <typename Test>
Text cut_while(Text& text, Side side, Test test) {
    Text rest = text;
    while (!rest.empty()) {
        const auto [code, size] = character_at(rest.view(), side);
        Text shorter = rest;
        if (!test(code, cut(shorter, size, side).view())) break;
        rest = shorter;
    }
    spend(1 + (text.size() - rest.size()) / 2);
    return cut(text, text.size() - rest.size(), side);
}

Items split_at_space(Text rest, int64_t limit, Side side) {
    Items words;
    while (rest = strip(rest, side), !rest.empty()) {
        const bool last = limit >= 0 && std::ssize(words) == limit;
        words.push_back(
            cut_while(rest, side, [&](char32_t code, std::string_view) { return last || !is_space(code); }));
    }
    return words;
}

Items split_at(Text rest, std::string_view separator, int64_t limit, Side side) {
    if (separator.empty()) fail("cannot split at an empty separator");
    Items parts;
    while (limit < 0 || std::ssize(parts) < limit) {
        const size_t found =
            side == Side::kLeft ? find_first(rest.view(), separator) : find_last(rest.view(), separator);
        if (found == kNotFound) break;
        parts.push_back(cut(rest, side == Side::kLeft ? found : rest.size() - found - separator.size(), side));
        cut(rest, separator.size(), side);
    }
    parts.push_back(rest);
    return parts;
}

enum class Raise : uint8_t { kNothing, kFirst, kWordStarts };

/// Puts the characters that `raise` names in title case, and the others in lower case.
Text lower_except(const Text& text, Raise raise) {
    Text result;
    size_t end = 0;
    bool in_word = false;
    for_each_character(text, [&](char32_t code, const Text& bytes) {
        const bool raised = (raise == Raise::kFirst && end == 0) || (raise == Raise::kWordStarts && !in_word);
        end += bytes.size();
        const bool final_sigma =
            code == U'Σ' && in_word && (end == text.size() || !is_cased(first_character(text.from(end).view()).code));
        result.append(raised ? to_title(code) : to_lower(final_sigma ? U'ς' : code), bytes.origin_at(0));
        in_word = is_cased(code);
    });
    return result;
}

}  // namespace

size_t count_characters(std::string_view text) {
    spend_on_bytes(text.size());
    return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

Items characters(const Text& text) {
    Items result;
    for_each_character(text, [&](char32_t, const Text& bytes) { result.push_back(bytes); });
    return result;
}

size_t character_offset(std::string_view text, int64_t index) {
    const bool forward = index >= 0;
    size_t offset = forward ? 0 : text.size();
    for (; index > 0 && offset < text.size(); --index) offset += first_character(text.substr(offset)).size;
    for (; index < 0 && offset > 0; ++index) offset -= last_character(text.substr(0, offset)).size;
    spend_on_bytes(forward ? offset : text.size() - offset);
    return index == 0 ? offset : kNotFound;
}

size_t find_first(std::string_view text, std::string_view part, size_t start) {
    // Unlike string_view::find, memmem is linear for any input.
    const auto* found =
        static_cast<const char*>(memmem(text.data() + start, text.size() - start, part.data(), part.size()));
    const size_t position = found == nullptr ? kNotFound : found - text.data();
    spend_on_bytes(found == nullptr ? text.size() - start : position - start + part.size());
    return position;
}

size_t find_last(std::string_view text, std::string_view part) {
    if (part.empty()) return text.size();
    for (; text.size() >= part.size(); text.remove_suffix(1)) {
        spend(text.back() == part.back() ? 1 + part.size() / kBytesPerStep : 1);
        if (text.back() == part.back() && text.ends_with(part)) return text.size() - part.size();
    }
    return kNotFound;
}

Text strip(const Text& text, Side side, std::optional<Text> set) {
    const auto stripped = [&](char32_t code, std::string_view bytes) {
        return set ? find_first(set->view(), bytes) != kNotFound : is_space(code);
    };
    Text rest = text;
    if (side != Side::kRight) cut_while(rest, Side::kLeft, stripped);
    if (side != Side::kLeft) cut_while(rest, Side::kRight, stripped);
    return rest;
}

Items split(const Text& text, std::optional<Text> separator, int64_t limit, Side side) {
    const Items parts = separator ? split_at(text, separator->view(), limit, side) : split_at_space(text, limit, side);
    return side == Side::kLeft ? parts : parts.reversed();
}

Items split_lines(const Text& text, bool keep_ends) {
    Items lines;
    for (Text rest = text; !rest.empty();) {
        const Text start = rest;
        const Text line =
            cut_while(rest, Side::kLeft, [](char32_t code, std::string_view) { return !is_line_break(code); });
        if (!rest.empty()) rest = rest.from(rest.view().starts_with("\r\n") ? 2 : first_character(rest.view()).size);
        lines.push_back(keep_ends ? start.slice(0, start.size() - rest.size()) : line);
    }
    return lines;
}

Text replace(const Text& text, const Text& from, const Text& to, int64_t limit) {
    Text result;
    size_t done = 0;
    for (int64_t count = 0; count != limit; ++count) {
        size_t found = find_first(text.view(), from.view(), done);
        if (from.empty() && count > 0) {  // the empty string occurs once between any two characters
            found = done == text.size() ? kNotFound : done + first_character(text.from(done).view()).size;
        }
        if (found == kNotFound && count == 0) return text;
        if (found == kNotFound) break;
        result += text.slice(done, found);
        result += to;
        done = found + from.size();
    }
    return result += text.from(done);
}

Text repeat(const Text& text, int64_t count) {
    if (text.empty() || count <= 0) return {};
    check_text_size(text.size() * std::min<size_t>(count, kMaxTextBytes + 1));
    Text result;
    for (int64_t i = 0; i < count; ++i) result += text;
    return result;
}

Text pad(const Text& text, int64_t width, Side side, const Text& fill) {
    if (count_characters(fill.view()) != 1) fail("the fill must be one character");
    const auto size = static_cast<int64_t>(count_characters(text.view()));
    if (width <= size) return text;
    const int64_t missing = width - size;
    int64_t left = side == Side::kLeft ? missing : 0;
    if (side == Side::kBoth) left = missing / 2 + (missing & width & 1);
    Text result = repeat(fill, left);
    result += text;
    return result += repeat(fill, missing - left);
}

Text upper(const Text& text) {
    Text result;
    for_each_character(text,
                       [&](char32_t code, const Text& bytes) { result.append(to_upper(code), bytes.origin_at(0)); });
    return result;
}

Text lower(const Text& text) { return lower_except(text, Raise::kNothing); }
Text capitalize(const Text& text) { return lower_except(text, Raise::kFirst); }
Text title(const Text& text) { return lower_except(text, Raise::kWordStarts); }

Text escape_html(const Text& text) {
    if (text.is_markup()) return text;
    static constexpr std::string_view kSpecial = "&<>'\"";
    static constexpr std::string_view kEntities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    Text result;
    for_each_character(text, [&](char32_t, const Text& bytes) {
        const size_t special = kSpecial.find(bytes.view());
        result += special == kNotFound ? bytes : Text(kEntities[special], bytes.origin_at(0));
    });
    return result.with_markup(true);
}

}  // namespace vkserve::jinja
