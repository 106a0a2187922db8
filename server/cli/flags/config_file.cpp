// CLI11 reads only the escapes. Its own reader counts no lines, skips what it does not understand, and changes strings:
// "[INST]" comes out as "[[IINNSSTT]]".

#include <fmt/ranges.h>
#include <CLI/CLI.hpp>

#include <algorithm>
#include <set>
#include <sstream>
#include <stdexcept>

#include "engine/base/error.h"
#include "engine/base/strings.h"
#include "engine/base/utf8.h"
#include "engine/files/mapped_file.h"
#include "engine/files/text_file.h"
#include "server/cli/flags/sources.h"

namespace vkserve::cli {
namespace {

constexpr std::string_view kUnclosed = "a string or an array must end on the line where it begins";
constexpr std::string_view kUnquoted = "put the value in straight quotes";

/// Fails unless every string and array in `text` is closed, and returns what comes before a comment.
std::string_view without_comment(std::string_view text) {
    char quote = 0;
    int depth = 0;
    size_t end = 0;
    for (; end < text.size() && (quote != 0 || text[end] != '#'); ++end) {
        if (quote == 0) {
            if (static_cast<unsigned char>(text[end]) > 127) {
                fail("outside straight quotes there is a character such as a curly quote or a no-break space");
            }
            if (text[end] == '"' || text[end] == '\'') quote = text[end];
            depth += (text[end] == '[' ? 1 : 0) - (text[end] == ']' ? 1 : 0);
        } else if (text[end] == quote) {
            quote = 0;
        } else if (quote == '"' && text[end] == '\\') {
            ++end;
        }
    }
    if (quote != 0 || depth != 0) fail("{}", kUnclosed);
    return trimmed(text.substr(0, end));
}

/// Takes a string in quotes off the front of `text`.
std::string take_string(std::string_view& text) {
    const bool has_escapes = text.front() == '"';
    const std::string_view quotes = text.substr(0, text.starts_with(std::string(3, text.front())) ? 3 : 1);
    size_t end = quotes.size();
    while (end < text.size() && !text.substr(end).starts_with(quotes)) end += has_escapes && text[end] == '\\' ? 2 : 1;
    if (end >= text.size()) fail("{}", kUnclosed);
    const std::string inner(text.substr(quotes.size(), end - quotes.size()));
    text.remove_prefix(end + quotes.size());
    try {
        return has_escapes ? CLI::detail::remove_escaped_characters(inner) : inner;
    } catch (const std::invalid_argument&) {
        fail("a backslash begins an unknown escape; single quotes take a text as it is");
    }
}

/// The same for a number, a switch or any other plain word.
std::string take_word(std::string_view& text) {
    const auto is_plain = [](unsigned char letter) {
        return std::isalnum(letter) != 0 || std::string_view("+-._:/").find(letter) != std::string_view::npos;
    };
    std::string word(text.begin(), std::ranges::find_if_not(text, is_plain));
    if (word.empty()) fail("{}", kUnquoted);
    text.remove_prefix(word.size());
    if (word.find_first_not_of("0123456789_") == std::string::npos) std::erase(word, '_');
    return word;
}

/// Never gives none, so that a list of keys that came out empty does not leave the server open.
std::vector<std::string> read_values(std::string_view text) {
    const bool is_array = text.starts_with('[') && text.ends_with(']');
    if (is_array) text = trimmed(text.substr(1, text.size() - 2));
    if (text.empty()) fail("the value is missing");
    std::vector<std::string> values;
    while (!text.empty()) {
        values.push_back(text.front() == '"' || text.front() == '\'' ? take_string(text) : take_word(text));
        text = trimmed(text);
        if (text.empty()) break;
        if (text.front() != ',') fail("{}", kUnquoted);
        if (!is_array) fail("several values need brackets");
        text = trimmed(text.substr(1));
    }
    return values;
}

Spelling find_key(const Flags& flags, std::string key) {
    std::ranges::replace(key, '_', '-');
    const Spelling spelling = find_flag(flags, "--" + key);
    if (key == "config") fail("one file cannot name another");
    if (spelling.flag != nullptr) return spelling;
    std::vector<std::string_view> keys;
    for (const std::string_view name : all_names(flags)) {
        if (name.starts_with("--")) keys.push_back(name.substr(2));
    }
    fail("there is no setting {}{}", printable(key, 40), suggestion(key, keys));
}

/// What stands before the `=`, where that can be a key.
std::string key_of(std::string_view line) {
    if (line.starts_with('[')) fail("the file is flat, and has no tables");
    const size_t equals = line.find('=');
    std::string key(trimmed(line.substr(0, equals)));
    std::erase(key, '"');
    if (equals == std::string_view::npos || key.empty() || key.find_first_of(" \t:") != std::string::npos) {
        fail("a setting has the form `key = value`");
    }
    return key;
}

}  // namespace

Settings read_config_file(const Flags& flags, const std::filesystem::path& path) {
    std::istringstream text(read_text_file(path));
    Settings settings;
    std::set<const Flag*> seen;
    std::string whole_line;
    for (size_t number = 1; std::getline(text, whole_line); ++number) {
        const std::string place = fmt::format("{}: line {}:", printable_path(path), number);
        try {
            const std::string_view line = without_comment(whole_line);
            if (line.empty()) continue;
            const std::string key = key_of(line);
            const Spelling spelling = find_key(flags, key);
            if (!seen.insert(spelling.flag).second) fail("{} is set twice", key);
            std::vector<std::string> values = read_values(trimmed(line.substr(line.find('=') + 1)));
            if (spelling.flag->is_one_list) values = {fmt::to_string(fmt::join(values, ","))};
            for (std::string& value : values) {
                settings.push_back({spelling, std::move(value), fmt::format("{} {}", place, key)});
            }
        } catch (const Error& error) {
            fail("{} {}", place, error.what());
        }
    }
    return settings;
}

}  // namespace vkserve::cli
