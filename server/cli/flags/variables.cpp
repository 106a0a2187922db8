#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "engine/base/utf8.h"
#include "server/cli/flags/sources.h"

namespace vkserve::cli {
namespace {

constexpr std::string_view kPrefix = "LLAMA_ARG_";

/// LLAMA_ARG_NO_MMAP for LLAMA_ARG_MMAP; empty if the flag has no such variable.
std::string negating_variable(const Flag& flag) {
    if (flag.negations.empty() || !flag.variable.starts_with(kPrefix)) return "";
    return fmt::format("{}NO_{}", kPrefix, flag.variable.substr(kPrefix.size()));
}

std::string value_of(const std::string& variable) {
    const char* value = std::getenv(variable.c_str());
    return value == nullptr ? "" : value;
}

}  // namespace

Settings read_variables(const Flags& flags) {
    Settings settings;
    for (const Flag& flag : flags) {
        if (const std::string negation = negating_variable(flag); !value_of(negation).empty()) {
            settings.push_back({{&flag, true}, value_of(negation), negation});
        } else if (!value_of(flag.variable).empty()) {
            settings.push_back({{&flag, false}, value_of(flag.variable), flag.variable});
        }
    }
    return settings;
}

std::vector<std::string> unknown_variables(const Flags& flags) {
    std::vector<std::string> known;
    for (const Flag& flag : flags) known.insert(known.end(), {flag.variable, negating_variable(flag)});
    std::erase(known, "");
    const std::vector<std::string_view> names(known.begin(), known.end());

    std::vector<std::string> warnings;
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string name(*entry, std::strcspn(*entry, "="));
        if (name.starts_with(kPrefix) && std::ranges::count(known, name) == 0) {
            warnings.push_back(
                fmt::format("{} is unknown and has no effect{}", printable(name), suggestion(name, names)));
        }
    }
    return warnings;
}

}  // namespace vkserve::cli
