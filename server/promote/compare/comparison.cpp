#include "server/promote/compare/comparison.h"

#include <fmt/format.h>

#include <algorithm>

#include "server/promote/compare/verdicts.h"

namespace vkserve::promote {
namespace {

void withhold_blame(Findings& findings, std::string_view reason) {
    for (Finding& finding : findings) {
        if (finding.status != Status::kBlocked) continue;
        finding.status = Status::kInconclusive;
        finding.detail += fmt::format("; {}", reason);
    }
}

void withhold_blame(auto& figures) {
    for (auto& figure : figures) figure.status = std::min(figure.status, Status::kInconclusive);
}

bool is_one_program(const Comparison& comparison) {
    const std::string& id = comparison.baseline.identity.build.id;
    return !id.empty() && id == comparison.candidate.identity.build.id;
}

Facts set_up_of(const Report& report) {
    Facts facts = report.identity.facts;
    std::erase_if(facts, [](const auto& fact) {
        return fact.first == "workload" || fact.first == "layer" || fact.first.starts_with("file.");
    });
    return facts;
}

}  // namespace

std::string_view name_of(Status status) {
    constexpr std::array kNames{"passed", "inconclusive", "blocked"};
    return kNames.at(static_cast<size_t>(status));
}

Status Verdict::status() const { return std::ranges::max_element(findings, {}, &Finding::status)->status; }

Status Comparison::status() const { return std::ranges::max_element(verdicts, {}, &Verdict::status)->status(); }

std::string_view Comparison::decision() const { return status() == Status::kPassed ? "promote" : name_of(status()); }

bool are_twins(const Comparison& comparison) {
    return is_one_program(comparison) && set_up_of(comparison.baseline) == set_up_of(comparison.candidate);
}

const RequestResult* counterpart_of(const RequestResult& request, const Report& other) {
    const auto found = std::ranges::find(other.requests, request.id, &RequestResult::id);
    const bool is_same =
        found != other.requests.end() && found->body_hash == request.body_hash && found->path == request.path;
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
    Findings coverage = judge_coverage(comparison);
    Findings shaders = judge_shaders(comparison);
    Findings outputs = judge_outputs(comparison);
    Findings performance = judge_performance(comparison);

    const bool is_comparable = comparable.status() == Status::kPassed;
    if (!is_comparable) {
        for (Findings* findings : {&outputs, &performance}) {
            withhold_blame(*findings, "the differences under verdict 1 may be the cause");
        }
        withhold_blame(comparison.outputs);
        withhold_blame(comparison.measurements);
    }
    // With an allowed difference, such as a new driver, that is the candidate.
    if (are_twins(comparison) || (is_one_program(comparison) && !is_comparable)) {
        for (Findings* findings : {&coverage, &shaders, &outputs})
            withhold_blame(*findings, "both reports are of one build");
        withhold_blame(comparison.outputs);
    }
    comparison.verdicts = {comparable,
                           {"Coverage", std::move(coverage)},
                           {"Shader validation", std::move(shaders)},
                           {"Outputs", std::move(outputs)},
                           {"Deliverable acceptance", judge_acceptance(comparison)},
                           {"Performance", std::move(performance)}};
    return comparison;
}

}  // namespace vkserve::promote
