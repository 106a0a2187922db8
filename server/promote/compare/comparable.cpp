// Verdict 1: whether the build is all that differs.

#include <fmt/ranges.h>

#include <algorithm>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "server/promote/compare/verdicts.h"

namespace vkserve::promote {
namespace {

constexpr std::array kFactGroups{"device", "driver",    "layer",    "processor", "placement",
                                 "model",  "projector", "workload", "file",      "setting"};

// A report has these only when they are set, so there the lack of one is a value.
constexpr std::array kOffUnlessStated{"setting.lora", "setting.quantize", "setting.spec-type", "setting.swa-full"};

bool covers(const std::string& allowed, const std::string& fact) {
    return fact == allowed || fact.starts_with(allowed + '.');
}

std::string value_in(const Facts& facts, const std::string& name) {
    return facts.contains(name) ? fmt::format("'{}'", facts.at(name)) : "nothing";
}

std::set<std::string> names_in(const Facts& one, const Facts& other) {
    std::set<std::string> names;
    for (const Facts* facts : {&one, &other}) {
        for (const auto& [name, value] : *facts) names.insert(name);
    }
    return names;
}

void check_allowed(const Policy& policy, const std::set<std::string>& facts) {
    for (const std::string& name : policy.allowed) {
        if (facts.contains(name) || std::ranges::count(kFactGroups, name) > 0) continue;
        if (name == kAllowServer || name == kAllowNoValidation) continue;
        fail("--allow takes {}, {}, {}, or one fact such as setting.ctx-size; neither report has '{}'",
             fmt::join(kFactGroups, ", "), kAllowServer, kAllowNoValidation, printable(name));
    }
}

Finding difference(const Policy& policy, const std::string& name, const std::string& result, std::string detail) {
    const auto allows_it = [&name](const std::string& allowed) { return covers(allowed, name); };
    if (std::ranges::any_of(policy.allowed, allows_it)) return {Status::kPassed, name, "allowed", std::move(detail)};
    return {Status::kInconclusive, name, result, fmt::format("{}; if that is intended, give --allow {}", detail, name)};
}

}  // namespace

Findings judge_identity(const Comparison& comparison) {
    const Identity& before = comparison.baseline.identity;
    const Identity& after = comparison.candidate.identity;
    const std::set<std::string> names = names_in(before.facts, after.facts);
    check_allowed(comparison.policy, names);

    Findings findings;
    const bool is_remote = !before.url.empty() || !after.url.empty();
    const bool knows_model = before.facts.contains("model") && after.facts.contains("model");
    if (is_remote) {
        findings.push_back(
            difference(comparison.policy, std::string(kAllowServer), "unknown",
                       fmt::format("a report from --url does not know its server's {}device, driver or settings",
                                   knows_model ? "" : "model, ")));
    }
    for (const std::string& name : names) {
        const std::string was = value_in(before.facts, name);
        const std::string is = value_in(after.facts, name);
        const bool is_in_both = before.facts.contains(name) && after.facts.contains(name);
        if (was == is || (is_remote && !is_in_both && !name.starts_with("file."))) continue;
        const std::string detail = fmt::format("the baseline has {}, and the candidate {}", was, is);
        if (!is_in_both && name.starts_with("setting.") && std::ranges::count(kOffUnlessStated, name) == 0) {
            findings.push_back({Status::kPassed, name, "known to one build", detail});
        } else {
            findings.push_back(difference(comparison.policy, name, "differs", detail));
        }
    }
    if (findings.empty()) {
        findings.push_back({Status::kPassed, "set-up", "same", "device, driver, model, inputs and settings"});
    }
    for (const auto& [name, value] : after.chosen) {
        if (!before.chosen.contains(name) || before.chosen.at(name) == value) continue;
        findings.push_back(
            {Status::kPassed, name, "chosen by the server",
             fmt::format("the baseline chose '{}', and the candidate '{}'", before.chosen.at(name), value)});
    }
    return findings;
}

}  // namespace vkserve::promote
