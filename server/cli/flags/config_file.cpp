// CLI11 reads the values. It counts no lines and skips what it does not understand, so it gets one line at a time.

#include <CLI/CLI.hpp>

#include <algorithm>
#include <set>
#include <sstream>

#include "engine/base/error.h"
#include "engine/base/strings.h"
#include "engine/base/utf8.h"
#include "engine/files/mapped_file.h"
#include "engine/files/text_file.h"
#include "server/cli/flags/sources.h"

namespace vkserve::cli {
namespace {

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
    if (quote != 0 || depth != 0) fail("a string or an array must end on the line where it begins");
    return trimmed(text.substr(0, end));
}

std::vector<std::string> read_values(std::string text) {
    if (text.empty()) fail("the value is missing");
    const bool is_quoted = text.starts_with('"') || text.starts_with('\'');
    const bool is_array = text.starts_with('[') && text.ends_with(']');
    const bool is_word = std::ranges::all_of(text, [](unsigned char letter) {
        return std::isalnum(letter) != 0 || std::string_view("+-._:/").find(letter) != std::string_view::npos;
    });
    if (!is_array && !is_word && !(is_quoted && text.back() == text.front())) fail("put the value in straight quotes");
    if (text.find_first_not_of("0123456789_") == std::string::npos) std::erase(text, '_');

    std::istringstream line("key = " + text);
    std::vector<std::string> values;
    try {
        values = CLI::ConfigTOML().from_config(line).at(0).inputs;
    } catch (const CLI::Error&) {
        fail("a backslash begins an unknown escape; single quotes take a text as it is");
    }
    if (is_array) std::erase(values, "");
    if (!is_array && values.size() != 1) fail("several values need brackets");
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
            for (std::string& value : read_values(std::string(trimmed(line.substr(line.find('=') + 1))))) {
                settings.push_back({spelling, std::move(value), fmt::format("{} {}", place, key)});
            }
        } catch (const Error& error) {
            fail("{} {}", place, error.what());
        }
    }
    return settings;
}

}  // namespace vkserve::cli
