#include "server/promote/compare/comparison.h"

#include <algorithm>

#include "server/promote/compare/verdicts.h"

namespace vkserve::promote {
namespace {

/// A difference in outputs or speed says nothing of a build while something else differs too.
Findings withhold_blame(Findings findings, auto& figures) {
    for (Finding& finding : findings) {
        if (finding.status != Status::kBlocked) continue;
        finding.status = Status::kInconclusive;
        finding.detail += "; the differences under verdict 1 may be the cause";
    }
    for (auto& figure : figures) figure.status = std::min(figure.status, Status::kInconclusive);
    return findings;
}

}  // namespace

std::string_view name_of(Status status) {
    constexpr std::array kNames{"passed", "inconclusive", "blocked"};
    return kNames.at(static_cast<size_t>(status));
}

Status Verdict::status() const { return std::ranges::max_element(findings, {}, &Finding::status)->status; }

Status Comparison::status() const { return std::ranges::max_element(verdicts, {}, &Verdict::status)->status(); }

std::string_view Comparison::decision() const { return status() == Status::kPassed ? "promote" : name_of(status()); }

Status blame_candidate(const Comparison& comparison) {
    const Identity& before = comparison.baseline.identity;
    const Identity& after = comparison.candidate.identity;
    const bool are_twins = !before.build.id.empty() && before.build.id == after.build.id && before.facts == after.facts;
    return are_twins ? Status::kInconclusive : Status::kBlocked;
}

const RequestResult* counterpart_of(const RequestResult& request, const Report& baseline) {
    const auto found = std::ranges::find(baseline.requests, request.id, &RequestResult::id);
    const bool is_same =
        found != baseline.requests.end() && found->body_hash == request.body_hash && found->path == request.path;
    return is_same ? &*found : nullptr;
}

std::set<std::string> changed_shaders(const Comparison& comparison) {
    const Facts& before = comparison.baseline.identity.build.shaders;
    std::set<std::string> families;
    for (const auto& [name, hash] : comparison.candidate.identity.build.shaders) {
        if (!before.empty() && (!before.contains(name) || before.at(name) != hash)) families.emplace(family_of(name));
    }
    return families;
}

Comparison compare(const Report& baseline, const Report& candidate, const Policy& policy) {
    Comparison comparison{baseline, candidate, policy};
    const Verdict comparable{"Comparable", judge_identity(comparison)};
    Findings outputs = judge_outputs(comparison);
    Findings performance = judge_performance(comparison);
    if (comparable.status() != Status::kPassed) {
        outputs = withhold_blame(std::move(outputs), comparison.outputs);
        performance = withhold_blame(std::move(performance), comparison.measurements);
    }
    comparison.verdicts = {comparable,
                           {"Coverage", judge_coverage(comparison)},
                           {"Shader validation", judge_shaders(comparison)},
                           {"Outputs", std::move(outputs)},
                           {"Deliverable acceptance", judge_acceptance(comparison)},
                           {"Performance", std::move(performance)}};
    return comparison;
}

}  // namespace vkserve::promote
