#pragma once

// Python's string algorithms. Each keeps the origin of the bytes that it moves, and pays for its work in steps.

#include <cstdint>
#include <optional>
#include <string_view>

#include "server/chat/jinja/unicode.h"
#include "server/chat/jinja/value.h"

namespace vkserve::jinja {

inline constexpr size_t kNotFound = std::string_view::npos;

enum class Side : uint8_t { kLeft, kRight, kBoth };

/// Calls visit(code, bytes) for each character, where `bytes` is its part of `text`.
template <typename Visit>
void for_each_character(const Text& text, Visit visit) {
    spend(1 + text.size() / 2);
    for (size_t position = 0; position < text.size();) {
        const auto [code, size] = first_character(text.view().substr(position));
        visit(code, text.slice(position, position + size));
        position += size;
    }
}

size_t count_characters(std::string_view text);
Items characters(const Text& text);

/// The byte at which the character `index` starts, counting from the end if it is negative; kNotFound if that is
/// outside the text. The index one past the last gives the size.
size_t character_offset(std::string_view text, int64_t index);

/// Byte positions, or kNotFound.
size_t find_first(std::string_view text, std::string_view part, size_t start = 0);
size_t find_last(std::string_view text, std::string_view part);

/// Removes the characters in `set`, or white space if there is none.
Text strip(const Text& text, Side side, std::optional<Text> set = {});

/// Cuts at most `limit` times, if that is not negative, starting from `side`. With no separator, at runs of white
/// space.
Items split(const Text& text, std::optional<Text> separator, int64_t limit = -1, Side side = Side::kLeft);
Items split_lines(const Text& text, bool keep_ends = false);

/// Replaces at most `limit` times, if that is not negative.
Text replace(const Text& text, const Text& from, const Text& to, int64_t limit);
Text repeat(const Text& text, int64_t count);

/// Adds `fill` at `side` until there are `width` characters.
Text pad(const Text& text, int64_t width, Side side, const Text& fill = Text(" "));

Text upper(const Text& text);
Text lower(const Text& text);
Text capitalize(const Text& text);
Text title(const Text& text);

/// Gives markup, and leaves markup as it is.
Text escape_html(const Text& text);

}  // namespace vkserve::jinja
