#include "server/cli/flags/flag.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "engine/base/strings.h"

namespace vkserve::cli {
namespace {

/// The fewest letters to add, drop, change or swap with their neighbours.
size_t edit_distance(std::string_view from, std::string_view to) {
    std::vector<std::vector<size_t>> cost(from.size() + 1, std::vector<size_t>(to.size() + 1));
    for (size_t i = 0; i <= from.size(); ++i) {
        for (size_t j = 0; j <= to.size(); ++j) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            const size_t change = from[i - 1] == to[j - 1] ? 0 : 1;
            cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + change});
            const bool swapped = i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1];
            if (swapped) cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost.back().back();
}

constexpr double kUnlike = 5;

/// In edits, more or less.
double unlikeness(const std::string& given, const std::string& name) {
    if (given == name) return 0;
    if (given.size() < 3) return kUnlike;
    if (name.starts_with(given + "-")) return 0.5;  // "ctx" for "ctx-size"
    const size_t edits = edit_distance(given, name);
    if (edits <= std::min<size_t>(given.size() / 2, 3)) return static_cast<double>(edits);
    return name.find(given) != std::string::npos ? 4 : kUnlike;
}

/// What tells a name from the others.
std::string stem(std::string_view name) {
    for (const std::string_view prefix : {"--", "-", "LLAMA_", "ARG_", "VKSERVE_"}) {
        if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
    }
    return ascii_lowercase(name.substr(0, 64));
}

bool lists(std::string_view names, std::string_view name) {
    return std::ranges::count(split_trimmed(names, ' '), name) > 0;
}

}  // namespace

Spelling find_flag(const Flags& flags, std::string_view name) {
    for (const Flag& flag : flags) {
        if (lists(flag.names, name)) return {&flag, false};
        if (lists(flag.negations, name)) return {&flag, true};
    }
    return {};
}

std::vector<std::string_view> all_names(const Flags& flags) {
    std::vector<std::string_view> all;
    for (const Flag& flag : flags) {
        for (const std::string_view name : split_trimmed(flag.names, ' ')) all.push_back(name);
        for (const std::string_view name : split_trimmed(flag.negations, ' ')) all.push_back(name);
    }
    return all;
}

std::string suggestion(std::string_view given, std::span<const std::string_view> names) {
    const std::string wanted = stem(given);
    std::string_view best;
    double least = kUnlike;
    for (const std::string_view name : names) {
        if (const double cost = unlikeness(wanted, stem(name)); cost < least) {
            least = cost;
            best = name;
        }
    }
    return best.empty() ? "" : fmt::format("; did you mean {}?", best);
}

}  // namespace vkserve::cli
