#pragma once

// The common kinds of Reader. Each keeps a reference to its setting.

#include <fmt/ranges.h>

#include <charconv>
#include <chrono>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "server/api/settings.h"
#include "server/cli/flags/flag.h"

namespace vkserve::cli {

inline constexpr int32_t kMostCount = std::numeric_limits<int32_t>::max();

template <typename T>
std::optional<T> try_number(std::string_view text) {
    T value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

template <typename T>
T to_number(std::string_view text, std::type_identity_t<T> least, std::type_identity_t<T> most) {
    const std::optional<T> value = try_number<T>(text);
    if (value && *value >= least && *value <= most) return *value;
    fail("takes {} from {} to {}, not '{}'", std::integral<T> ? "an integer" : "a number", least, most,
         printable(text));
}

bool to_switch(const std::string& text);

/// The place of `text` in `names`.
size_t to_choice(const std::string& text, const std::vector<std::string>& names);

Reader switch_into(bool& setting);
Reader text_into(std::string& setting);
Reader path_into(std::string& setting);
Reader number_into(float& setting, api::Range range);

/// llama-server spells "automatic" and "off" as 0 or as -1. Both give 0.
Reader count_into(uint32_t& setting);

/// A negative number gives no limit.
Reader limit_into(std::optional<uint32_t>& setting);

Reader list_into(std::vector<uint32_t>& setting, uint32_t least);

/// Appends the names of a comma-separated list, which may be in lower case.
Reader names_into(std::vector<std::string>& setting, std::vector<std::string> known);

template <typename T>
Reader choice_into(T& setting, std::vector<std::pair<std::string, std::type_identity_t<T>>> choices) {
    return [&setting, choices = std::move(choices)](const std::string& text) {
        std::vector<std::string> names;
        names.reserve(choices.size());
        for (const auto& choice : choices) names.push_back(choice.first);
        setting = choices[to_choice(text, names)].second;
    };
}

}  // namespace vkserve::cli
