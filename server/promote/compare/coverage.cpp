// Verdict 2: whether the workload reached what it had to.

#include <fmt/ranges.h>

#include <algorithm>

#include "server/promote/compare/verdicts.h"

namespace vkserve::promote {
namespace {

/// Such as "12 runs for MUL_MAT, from requests, on Vulkan0"; empty if there were none.
std::string runs_of(const Requirement& wanted, const Report& report) {
    uint64_t runs = 0;
    std::set<std::string_view> ops;
    std::set<std::string_view> from;
    std::set<std::string_view> devices;
    for (const Reached& reached : report.coverage.reached) {
        if (!wanted.is_met_by(reached)) continue;
        runs += reached.count;
        ops.insert(reached.op);
        from.insert(reached.source);
        devices.insert(reached.device);
    }
    if (runs == 0) return {};
    return fmt::format("{} runs for {}, from {}, on {}", runs, fmt::join(ops, ", "), fmt::join(from, " and "),
                       fmt::join(devices, " and "));
}

Finding judge_requirement(const Requirement& wanted, const Comparison& comparison) {
    const std::string before = runs_of(wanted, comparison.baseline);
    const std::string after = runs_of(wanted, comparison.candidate);
    if (!after.empty()) return {Status::kPassed, wanted.name(), "reached", after};
    if (!comparison.candidate.identity.url.empty()) {
        return {Status::kInconclusive, wanted.name(), "not recorded", "a report from --url has no coverage"};
    }
    if (before.empty()) return {Status::kInconclusive, wanted.name(), "not reached", "by either build"};
    return {Status::kBlocked, wanted.name(), "lost", "the baseline had " + before};
}

Finding totals_of(const Report& report) {
    if (!report.identity.url.empty())
        return {Status::kPassed, "candidate", "not recorded", "it is a report from --url"};
    std::set<std::pair<std::string_view, std::string_view>> kinds;
    std::set<std::string_view> kernels;
    for (const Reached& reached : report.coverage.reached) {
        if (reached.source == sources::kLoading) continue;
        kinds.emplace(reached.op, reached.type);
        if (!reached.kernel.empty()) kernels.insert(reached.kernel);
    }
    return {Status::kPassed, "candidate", "ran",
            fmt::format("{} pairs of op and type, on {} GPU kernels; requirements: {}", kinds.size(), kernels.size(),
                        report.coverage.required.size())};
}

}  // namespace

Findings judge_coverage(const Comparison& comparison) {
    const Report& baseline = comparison.baseline;
    const Report& candidate = comparison.candidate;
    Findings findings{totals_of(candidate)};
    for (const Requirement& wanted : candidate.coverage.required)
        findings.push_back(judge_requirement(wanted, comparison));
    for (const Requirement& wanted : baseline.coverage.required) {
        if (std::ranges::count(candidate.coverage.required, wanted.name(), &Requirement::name) > 0) continue;
        findings.push_back({Status::kPassed, wanted.name(), "dropped", "only the baseline's workload requires it"});
    }
    for (const std::string& family : changed_shaders(comparison)) {
        const std::string runs = runs_of({.shader = family}, candidate);
        findings.push_back({Status::kPassed, family, runs.empty() ? "changed, not reached" : "changed, reached",
                            runs.empty() ? "this workload says nothing of it" : runs});
    }
    // The server falls back on slower kernels, so a wrong one would otherwise show only in the speed.
    for (const auto& [rung, reason] : candidate.coverage.rejected) {
        const bool is_new = baseline.identity.url.empty() && !baseline.coverage.rejected.contains(rung);
        findings.push_back(
            {is_new ? Status::kBlocked : Status::kPassed, rung, is_new ? "newly rejected" : "rejected", reason});
    }
    return findings;
}

}  // namespace vkserve::promote
