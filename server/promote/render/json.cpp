#include "engine/base/json.h"

#include <nlohmann/json.hpp>

#include "server/promote/render/render.h"

namespace vkserve::promote {
namespace {

constexpr int kComparisonVersion = 1;

Json side_json(const Report& report) {
    const Identity& identity = report.identity;
    return {{"build", identity.build.id},
            {"version", identity.build.version},
            {"url", identity.url},
            {"created", report.created}};
}

Json verdict_json(const Verdict& verdict) {
    Json findings = Json::array();
    for (const auto& [status, subject, result, detail] : verdict.findings) {
        findings.push_back({{"status", name_of(status)}, {"subject", subject}, {"result", result}, {"detail", detail}});
    }
    return {{"name", verdict.name}, {"status", name_of(verdict.status())}, {"findings", std::move(findings)}};
}

Json pair_json(const OutputPair& pair) {
    return {{"subject", pair.subject},
            {"first_divergence", pair.drift.divergence ? Json(*pair.drift.divergence) : Json()},
            {"drift", pair.drift.at},
            {"baseline_hash", pair.baseline->hash()},
            {"candidate_hash", pair.candidate->hash()}};
}

Json measurement_json(const Measurement& figure) {
    const std::optional<Interval>& interval = figure.slowdown.interval;
    return {{"subject", figure.subject},
            {"unit", figure.unit},
            {"baseline", figure.baseline},
            {"candidate", figure.candidate},
            {"slowdown", figure.slowdown.estimate},
            {"interval", interval ? Json::array({interval->low, interval->high}) : Json()}};
}

Json list_of(const auto& items, const auto& convert) {
    Json list = Json::array();
    for (const auto& item : items) list.push_back(convert(item));
    return list;
}

}  // namespace

std::string render_json(const Comparison& comparison) {
    const Policy& policy = comparison.policy;
    const Json json{{"format", "vkserve comparison"},
                    {"format_version", kComparisonVersion},
                    {"decision", comparison.decision()},
                    {"baseline", side_json(comparison.baseline)},
                    {"candidate", side_json(comparison.candidate)},
                    {"policy",
                     {{"allow", policy.allowed},
                      {"vuid", policy.vuids},
                      {"vuid_op", list_of(policy.vuid_ops, std::mem_fn(&Requirement::name))},
                      {"max_drift", policy.limits.greatest},
                      {"max_mean_drift", policy.limits.mean},
                      {"max_tie", policy.limits.tie},
                      {"max_slowdown", policy.max_slowdown}}},
                    {"verdicts", list_of(comparison.verdicts, verdict_json)},
                    {"outputs", list_of(comparison.outputs, pair_json)},
                    {"measurements", list_of(comparison.measurements, measurement_json)}};
    return dump_json(json, 2) + '\n';
}

}  // namespace vkserve::promote
