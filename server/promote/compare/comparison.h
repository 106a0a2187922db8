#pragma once

// The verdicts on two reports. Each rests on its own evidence; docs/promotion.md has the rules.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/promote/drift.h"
#include "server/promote/report.h"
#include "server/promote/statistics.h"
#include "server/promote/workload/sign_offs.h"

namespace vkserve::promote {

/// For Policy::allowed, beside the names of facts.
inline constexpr std::string_view kAllowServer = "server";  // what a report from --url cannot know
inline constexpr std::string_view kAllowNoValidation = "no-validation";

struct Policy {
    std::vector<std::string> allowed;   // facts, or groups of them such as "setting"
    std::vector<std::string> vuids;     // in question; each may be only the number
    std::vector<Requirement> vuid_ops;  // where those were seen
    std::vector<SignOff> sign_offs;
    DriftLimits limits;
    double max_slowdown = 1.1;
};

/// From best to worst.
enum class Status : uint8_t { kPassed, kInconclusive, kBlocked };

std::string_view name_of(Status status);

struct Finding {
    Status status = Status::kPassed;
    std::string subject;  // a fact, a VUID, a request
    std::string result;   // a few fixed words: "fixed", "not exercised"
    std::string detail;
};

struct Verdict {
    std::string name;
    std::vector<Finding> findings;  // at least one

    [[nodiscard]] Status status() const;
};

/// The two outputs of one request, in one mode.
struct OutputPair {
    std::string subject;
    const RequestResult* request;  // the candidate's
    const Output* baseline;
    const Output* candidate;
    DriftLimits limits;
    Drift drift;
    Status status = Status::kPassed;
};

struct Measurement {
    std::string subject;
    std::string unit;
    double baseline = 0;  // the medians
    double candidate = 0;
    Ratio slowdown;  // above 1 if the candidate is slower, whatever the unit
    Status status = Status::kPassed;
};

/// It refers to the reports and the policy.
struct Comparison {
    const Report& baseline;
    const Report& candidate;
    const Policy& policy;
    std::vector<Verdict> verdicts;  // in their order, from 1 to 6
    std::vector<OutputPair> outputs;
    std::vector<Measurement> measurements;

    [[nodiscard]] Status status() const;
    /// "promote", "blocked" or "inconclusive"
    [[nodiscard]] std::string_view decision() const;
};

/// Fails if the policy allows something that no report has.
Comparison compare(const Report& baseline, const Report& candidate, const Policy& policy);

}  // namespace vkserve::promote
