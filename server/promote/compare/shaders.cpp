// Verdict 3: what became of each VUID.

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "engine/base/strings.h"
#include "server/promote/compare/verdicts.h"

namespace vkserve::promote {
namespace {

using Counts = std::map<std::string, uint64_t>;  // of messages, by module; "" stands for those that name none

/// `given` may be only the number at the end.
bool names_vuid(const std::string& given, const std::string& vuid) {
    return ('-' + ascii_lowercase(vuid)).ends_with('-' + ascii_lowercase(given));
}

Counts counts_of(const std::string& vuid, const Report& report) {
    Counts counts;
    for (const Violation& violation : report.shader_validation.violations) {
        if (violation.vuid == vuid) counts[std::string(shader_of(violation.kernel))] += violation.count;
    }
    return counts;
}

std::string in_words(const Counts& counts) {
    std::vector<std::string> parts;
    for (const auto& [shader, count] : counts) {
        parts.push_back(fmt::format("{} in {}", count, shader.empty() ? "no named kernel" : shader));
    }
    return parts.empty() ? "none" : fmt::to_string(fmt::join(parts, ", "));
}

bool is_checked_kernel(const Reached& reached) {
    return reached.pass == passes::kValidation && !reached.kernel.empty();
}

/// Whether it ran while the layer watched. That includes the warm-up.
bool was_checked(Requirement path, const Report& report) {
    return std::ranges::any_of(report.coverage.reached, [&path](const Reached& reached) {
        path.source = reached.source;
        return is_checked_kernel(reached) && path.is_met_by(reached);
    });
}

/// Each op and type that ran on a kernel with this VUID, with its module. Specialization constants may change with a
/// fix, so they are no part of a path.
std::vector<Requirement> paths_with(const std::string& vuid, const Report& report) {
    std::vector<Requirement> paths;
    for (const Violation& violation : report.shader_validation.violations) {
        if (violation.vuid != vuid) continue;
        const size_t known = paths.size();
        for (const Reached& reached : report.coverage.reached) {
            if (!is_checked_kernel(reached) || (!violation.kernel.empty() && reached.kernel != violation.kernel))
                continue;
            for (const std::string_view op : split_trimmed(reached.op, '+')) {
                for (const std::string_view type : split_trimmed(reached.type, '+')) {
                    paths.push_back({std::string(op), std::string(type), std::string(shader_of(reached.kernel))});
                }
            }
        }
        if (paths.size() == known) paths.push_back({.shader = std::string(shader_of(violation.kernel))});
    }
    return paths;
}

/// With no message to go by, the path is what the user names. Failing that, it is what the workload aims at, and then
/// also what the candidate has changed. Changes alone say nothing: the fault may be in a shader that was left as it
/// was.
std::vector<Requirement> presumed_paths(const Comparison& comparison) {
    if (!comparison.policy.vuid_ops.empty()) return comparison.policy.vuid_ops;
    std::vector<Requirement> paths = comparison.candidate.coverage.required;
    for (const SelftestResult& result : comparison.candidate.selftests) {
        if (std::ranges::count(paths, result.op, &Requirement::op) == 0) paths.push_back({.op = result.op});
    }
    if (paths.empty()) return paths;
    for (const std::string& family : changed_shaders(comparison)) paths.push_back({.shader = family});
    return paths;
}

bool any_path(const Requirement& /*path*/) { return true; }

std::set<std::string> names_of(const std::vector<Requirement>& paths, const auto& takes) {
    std::set<std::string> names;
    for (const Requirement& path : paths) {
        if (takes(path)) names.insert(path.name());
    }
    return names;
}

Finding judge_present(const std::string& vuid, bool is_in_question, const Comparison& comparison) {
    const Counts before = counts_of(vuid, comparison.baseline);
    const Counts after = counts_of(vuid, comparison.candidate);
    const bool was_looked_for = !before.empty() || comparison.baseline.shader_validation.is_complete();
    const std::string detail =
        fmt::format("the baseline {}; the candidate has {}",
                    was_looked_for ? "had " + in_words(before) : "was not checked", in_words(after));
    if (!std::ranges::all_of(after, [&before](const auto& entry) { return before.contains(entry.first); })) {
        return {Status::kBlocked, vuid, "new", detail};
    }
    const auto faulty = names_of(paths_with(vuid, comparison.baseline), any_path);
    const auto spread = names_of(paths_with(vuid, comparison.candidate), [&](const Requirement& path) {
        return !faulty.contains(path.name()) && was_checked(path, comparison.baseline);
    });
    if (!spread.empty()) {
        return {Status::kBlocked, vuid, "new",
                fmt::format("{}; the baseline was clean on {}", detail, fmt::join(spread, ", "))};
    }
    return {is_in_question ? Status::kBlocked : Status::kPassed, vuid, "still present", detail};
}

Finding judge_vanished(const std::string& vuid, bool is_in_question, const Comparison& comparison) {
    const std::string had = "the baseline had " + in_words(counts_of(vuid, comparison.baseline));
    if (!comparison.candidate.shader_validation.is_complete()) {
        return {Status::kInconclusive, vuid, "not run", had + ", and the candidate was not checked"};
    }
    std::vector<Requirement> paths = paths_with(vuid, comparison.baseline);
    for (Requirement& path : paths) {  // a fix may replace the shader
        if (!path.op.empty() && !comparison.candidate.identity.build.shaders.contains(path.shader)) path.shader.clear();
    }
    if (is_in_question) std::ranges::copy(comparison.policy.vuid_ops, std::back_inserter(paths));
    const auto missed =
        names_of(paths, [&](const Requirement& path) { return !was_checked(path, comparison.candidate); });
    if (!missed.empty()) {
        return {Status::kInconclusive, vuid, "not exercised",
                fmt::format("{}, but the candidate did not run {}", had, fmt::join(missed, ", "))};
    }
    if (are_twins(comparison)) {
        return {Status::kInconclusive, vuid, "intermittent", had + ", and this run of the same build has none"};
    }
    return {Status::kPassed, vuid, "fixed",
            fmt::format("{}; the candidate has none on {}", had, fmt::join(names_of(paths, any_path), ", "))};
}

/// Null if those paths are clean.
const Violation* violation_on(const std::vector<Requirement>& paths, const Report& report) {
    for (const Violation& violation : report.shader_validation.violations) {
        for (const Reached& reached : report.coverage.reached) {
            if (!is_checked_kernel(reached) || reached.kernel != violation.kernel) continue;
            if (std::ranges::any_of(paths, [&](const Requirement& path) { return path.is_met_by(reached); }))
                return &violation;
        }
    }
    return nullptr;
}

Finding judge_unseen(const std::string& vuid, const Comparison& comparison) {
    const Report& baseline = comparison.baseline;
    const Report& candidate = comparison.candidate;
    if (!candidate.shader_validation.is_complete()) {
        return {Status::kInconclusive, vuid, "not run", "the candidate was not checked"};
    }
    if (!baseline.shader_validation.is_complete()) {
        return {Status::kInconclusive, vuid, "not run", "the candidate has none, but the baseline was not checked"};
    }
    const std::vector<Requirement> paths = presumed_paths(comparison);
    if (paths.empty()) {
        return {Status::kInconclusive, vuid, "not exercised",
                "neither build has it, and nothing shows that the workload ran its path; name that with --vuid-op"};
    }
    const auto missed = names_of(paths, [&](const Requirement& path) {
        const auto is_in_path = [&path](const auto& shader) { return path.shader == family_of(shader.first); };
        const bool is_added = !path.shader.empty() && std::ranges::none_of(baseline.identity.build.shaders, is_in_path);
        return !was_checked(path, candidate) || (!is_added && !was_checked(path, baseline));
    });
    if (!missed.empty()) {
        return {Status::kInconclusive, vuid, "not exercised",
                fmt::format("neither build has it, but the workload did not run {} on both{}", fmt::join(missed, ", "),
                            comparison.policy.vuid_ops.empty() ? "; if it concerns other ops, give --vuid-op" : "")};
    }
    if (const Violation* other = violation_on(paths, candidate)) {
        return {Status::kInconclusive, vuid, "another is present",
                fmt::format("neither build has it, but its path has {}; is that the one?", other->vuid)};
    }
    return {Status::kPassed, vuid, "not reproduced",
            fmt::format("the baseline was already clean on {}", fmt::join(names_of(paths, any_path), ", "))};
}

}  // namespace

Findings judge_shaders(const Comparison& comparison) {
    const Policy& policy = comparison.policy;
    const ShaderValidation& after = comparison.candidate.shader_validation;
    Findings findings;
    if (!after.is_complete()) {
        const bool is_allowed = std::ranges::count(policy.allowed, kAllowNoValidation) > 0;
        findings.push_back({is_allowed ? Status::kPassed : Status::kInconclusive, "candidate", "not run",
                            fmt::format("{}; {} --allow {}", after.reason,
                                        is_allowed ? "accepted by" : "to go without, give", kAllowNoValidation)});
    } else if (after.violations.empty()) {
        findings.push_back({Status::kPassed, "candidate", "clean", "the layer caught the control, and nothing else"});
    }

    std::set<std::string> seen;
    for (const Report* report : {&comparison.baseline, &comparison.candidate}) {
        for (const Violation& violation : report->shader_validation.violations) seen.insert(violation.vuid);
    }
    for (const std::string& vuid : seen) {
        const bool is_in_question =
            std::ranges::any_of(policy.vuids, [&](const auto& given) { return names_vuid(given, vuid); });
        const auto judge = counts_of(vuid, comparison.candidate).empty() ? judge_vanished : judge_present;
        findings.push_back(judge(vuid, is_in_question, comparison));
    }
    for (const std::string& given : policy.vuids) {
        if (std::ranges::any_of(seen, [&](const std::string& vuid) { return names_vuid(given, vuid); })) continue;
        findings.push_back(judge_unseen(given, comparison));
    }
    return findings;
}

}  // namespace vkserve::promote
