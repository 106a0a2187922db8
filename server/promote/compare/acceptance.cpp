// Verdict 5: whether the candidate does what was asked of it beforehand. The baseline has no say in that.

#include <fmt/ranges.h>

#include <algorithm>

#include "server/promote/compare/verdicts.h"

namespace vkserve::promote {
namespace {

Finding judge_check(const Check& check, const RequestResult& request, const RequestResult* before) {
    const std::string subject = fmt::format("{} {}", request.id, check.criterion);
    if (check.passed) return {Status::kPassed, subject, "met", check.detail};
    const auto failed_too = [&](const Check& old) { return old.criterion == check.criterion && !old.passed; };
    const bool is_old = before != nullptr && std::ranges::any_of(before->checks, failed_too);
    return {Status::kBlocked, subject, "failed", check.detail + (is_old ? "; the baseline failed it too" : "")};
}

Finding judge_sign_off(const RequestResult& request, const Output& output, const std::vector<SignOff>& sign_offs) {
    const std::string subject = request.id + " is signed off" + (&output == &request.output ? "" : kAsServed);
    const std::string hash = output.hash();
    std::vector<std::string> approvers;
    bool names_another = false;
    for (const SignOff& sign_off : sign_offs) {
        if (sign_off.request != request.id) continue;
        names_another = names_another || sign_off.output != hash;
        if (sign_off.output != hash) continue;
        if (!sign_off.approved) return {Status::kBlocked, subject, "refused", "by " + sign_off.by};
        approvers.push_back(sign_off.by);
    }
    if (!approvers.empty())
        return {Status::kPassed, subject, "signed", fmt::format("by {}", fmt::join(approvers, ", "))};
    return {Status::kBlocked, subject, "unsigned",
            fmt::format("{} {} {}", fmt::join(request.sign_off, " "),
                        names_another ? "The sign-off is for another output; this one is" : "The output is", hash)};
}

Finding judge_selftest(const SelftestResult& result) {
    const std::string subject = fmt::format("self-test of {} on {}", result.op, result.device);
    if (result.failed == 0) return {Status::kPassed, subject, "met", fmt::format("{} runs", result.passed)};
    return {Status::kBlocked, subject, "failed",
            fmt::format("{} of {} runs, first {}", result.failed, result.failed + result.passed, result.first_failure)};
}

}  // namespace

Findings judge_acceptance(const Comparison& comparison) {
    const Report& candidate = comparison.candidate;
    Findings findings;
    for (const RequestResult& request : candidate.requests) {
        const RequestResult* before = counterpart_of(request, comparison.baseline);
        for (const Check& check : request.checks) findings.push_back(judge_check(check, request, before));
        if (request.sign_off.empty()) continue;
        const std::vector<SignOff>& sign_offs = comparison.policy.sign_offs;
        findings.push_back(judge_sign_off(request, request.output, sign_offs));
        if (request.is_served_otherwise()) findings.push_back(judge_sign_off(request, request.as_served(), sign_offs));
    }
    std::ranges::transform(candidate.selftests, std::back_inserter(findings), judge_selftest);
    if (const Throughput& load = candidate.throughput; !load.error.empty()) {
        findings.push_back({Status::kBlocked, fmt::format("{} clients succeed", load.clients), "failed", load.error});
    }
    if (findings.empty()) findings.push_back({Status::kInconclusive, "candidate", "not run", "it has no checks"});
    return findings;
}

}  // namespace vkserve::promote
