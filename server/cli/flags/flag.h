#pragma once

// A flag is data: its spellings, its help, and a function that checks a value and stores it.

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace vkserve::cli {

/// Throws an Error whose message follows the flag's name, such as "takes a path". A switch gets "on" if it is bare.
using Reader = std::function<void(const std::string&)>;

struct Flag {
    std::string names;     // with spaces between; the last is the one that messages use
    std::string variable;  // empty if there is none
    std::string value;     // its name in the help. A switch has none, or one in brackets.
    std::string help;      // empty: the help leaves the flag out
    Reader read;

    std::string negations;     // names that turn a switch off
    std::string overrules;     // other flags that this one beats, as it does its own variable and key
    std::string notice;        // why it has no effect, if it has none
    std::string fallback;      // takes the place of a variable's value that `read` refuses
    bool is_secret = false;    // no message may hold its value
    bool is_one_list = false;  // a config file's array is one value with commas, and not the flag given many times

    [[nodiscard]] bool is_switch() const { return value.empty() || value.starts_with('['); }
};

using Flags = std::vector<Flag>;

/// One name of a flag.
struct Spelling {
    const Flag* flag = nullptr;  // null if no flag has the name
    bool negates = false;
};

Spelling find_flag(const Flags& flags, std::string_view name);

/// Negations included.
std::vector<std::string_view> all_names(const Flags& flags);

/// "; did you mean NAME?" if one of `names` is close to `given`, and otherwise nothing.
std::string suggestion(std::string_view given, std::span<const std::string_view> names);

}  // namespace vkserve::cli
