// For the terminal.

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "engine/base/utf8.h"
#include "server/promote/render/render.h"

namespace vkserve::promote {
namespace {

std::string one_line(std::string_view text) { return printable(text, 1000); }

std::string validation_lines(const ShaderValidation& validation) {
    std::string text = fmt::format("Shader validation: {}{}{}\n", validation.status,
                                   validation.reason.empty() ? "" : "; ", one_line(validation.reason));
    for (const Violation& violation : validation.violations) {
        text += fmt::format("  {} in {}: {}\n", one_line(violation.vuid), one_line(violation.kernel), violation.count);
    }
    return text;
}

std::string coverage_lines(const Coverage& coverage) {
    std::set<std::string_view> kernels;
    for (const Reached& reached : coverage.reached) {
        if (reached.source != sources::kLoading && !reached.kernel.empty()) kernels.insert(reached.kernel);
    }
    std::string text = fmt::format("Coverage: {} GPU kernels\n", kernels.size());
    for (const Requirement& wanted : coverage.required) {
        const bool is_met =
            std::ranges::any_of(coverage.reached, [&](const Reached& one) { return wanted.is_met_by(one); });
        text += fmt::format("  {}: {}\n", one_line(wanted.name()), is_met ? "reached" : "NOT REACHED");
    }
    return text;
}

std::string request_lines(const RequestResult& request) {
    std::string text = fmt::format("Request {}: {} of {} checks met", request.id,
                                   std::ranges::count(request.checks, true, &Check::passed), request.checks.size());
    const std::vector<double> totals = figures_of(request.latencies, &Latency::total_ms);
    text += totals.empty() ? "\n" : fmt::format(", {:.1f} ms\n", median(totals));
    for (const Check& check : request.checks) {
        if (!check.passed) text += fmt::format("  FAILED {}: {}\n", one_line(check.criterion), one_line(check.detail));
    }
    if (request.sign_off.empty()) return text;
    text += fmt::format("  needs a sign-off of the output {}\n", request.output_hash);
    if (request.is_served_otherwise())
        text += fmt::format("  and of the one as served, {}\n", request.as_served().hash());
    return text;
}

}  // namespace

std::string build_name(const Identity& identity) {
    const std::string version = identity.build.version.empty() ? "a server" : identity.build.version;
    if (!identity.url.empty()) return fmt::format("{} at {}", version, identity.url);
    return fmt::format("{}, build {}", version, identity.build.id.substr(0, 12));
}

std::string summarize(const Report& report) {
    std::string text = one_line(build_name(report.identity)) + '\n';
    if (report.identity.url.empty()) text += coverage_lines(report.coverage);
    text += validation_lines(report.shader_validation);
    for (const RequestResult& request : report.requests) text += request_lines(request);
    for (const SelftestResult& result : report.selftests) {
        text += fmt::format("Self-test of {} on {}: {} passed, {} failed\n", result.op, result.device, result.passed,
                            result.failed);
    }
    const Throughput& load = report.throughput;
    if (!load.error.empty()) return text + fmt::format("Throughput: FAILED: {}\n", one_line(load.error));
    if (load.tokens_per_second.empty()) return text;
    return text +
           fmt::format("Throughput, {} at once: {:.1f} tokens/s\n", load.clients, median(load.tokens_per_second));
}

std::string render_text(const Comparison& comparison) {
    std::string text = fmt::format("Baseline:  {}\nCandidate: {}\n", one_line(build_name(comparison.baseline.identity)),
                                   one_line(build_name(comparison.candidate.identity)));
    int number = 0;
    for (const Verdict& verdict : comparison.verdicts) {
        text += fmt::format("\n{}. {}: {}\n", ++number, verdict.name, name_of(verdict.status()));
        for (const auto& [status, subject, result, detail] : verdict.findings) {
            constexpr std::string_view kMarks = " ?!";
            text += fmt::format(" {} {}: {}{}\n", kMarks[static_cast<size_t>(status)], one_line(subject), result,
                                detail.empty() ? "" : " - " + one_line(detail));
        }
    }
    return text + fmt::format("\nDecision: {}\n", comparison.decision());
}

}  // namespace vkserve::promote
