// Verdict 6: whether the candidate is slower, by more than noise explains.

#include <fmt/format.h>

#include <algorithm>

#include "server/promote/compare/verdicts.h"

namespace vkserve::promote {
namespace {

constexpr double kRisk = 0.05;        // that any of a comparison's intervals misses
constexpr double kLeastMs = 1;        // a request that takes less than this much longer is not slower
constexpr double kUnexcluded = 2;     // an interval that reaches this slowdown shows nothing
constexpr double kShortestMs = 1e-6;  // keeps ratios finite

/// Samples of one figure, as milliseconds.
struct Series {
    std::string subject;
    std::vector<double> before;
    std::vector<double> after;
    double times_in_request = 1;
    bool is_rate = false;  // it is shown as tokens a second
};

std::vector<double> samples_of(const RequestResult& request, const auto& figure) {
    std::vector<double> samples = figures_of(request.latencies, figure);
    for (double& sample : samples) sample = std::max(sample, kShortestMs);
    return samples;
}

/// An answer that comes in one piece, as a tool call may, has no speed of decoding.
bool is_streamed(const RequestResult& request) {
    const auto span = [](const Latency& latency) { return latency.total_ms - latency.first_token_ms; };
    return std::ranges::all_of(request.latencies, [](const Latency& latency) { return latency.tokens > 1; }) &&
           median(samples_of(request, span)) > kLeastMs;
}

std::vector<double> samples_of(const Throughput& throughput) {
    std::vector<double> samples = throughput.tokens_per_second;
    for (double& sample : samples) sample = 1000 / std::max(sample, kShortestMs);
    return samples;
}

/// Decoding is timed for each token, so that an answer of another length is no change of speed.
std::vector<Series> series_of(const Report& baseline, const Report& candidate) {
    std::vector<Series> all;
    bool has_same_load = baseline.requests.size() == candidate.requests.size() &&
                         baseline.throughput.clients == candidate.throughput.clients;
    double round_tokens = 0;
    for (const RequestResult& after : candidate.requests) {
        const RequestResult* before = counterpart_of(after, baseline);
        has_same_load = has_same_load && before != nullptr && before->latencies.empty() == after.latencies.empty();
        if (before == nullptr || before->latencies.empty() || after.latencies.empty()) continue;
        const auto tokens = static_cast<double>(after.latencies.front().tokens);
        round_tokens += std::max(tokens, 1.0) * static_cast<double>(candidate.throughput.clients);
        const auto add = [&](const char* name, const auto& figure) -> Series& {
            return all.emplace_back(Series{after.id + name, samples_of(*before, figure), samples_of(after, figure)});
        };
        if (is_streamed(*before) && is_streamed(after)) {
            add(", first token", &Latency::first_token_ms);
            Series& decoding = add(", decoding", &Latency::ms_per_token);
            decoding.times_in_request = tokens - 1;
            decoding.is_rate = true;
        } else {
            add(", whole reply", &Latency::total_ms);
        }
    }
    if (has_same_load) {
        all.push_back({fmt::format("throughput, {} at once", candidate.throughput.clients),
                       samples_of(baseline.throughput), samples_of(candidate.throughput), round_tokens, true});
    }
    std::erase_if(all, [](const Series& series) { return series.before.empty() || series.after.empty(); });
    return all;
}

std::pair<Status, const char*> weigh(const Series& series, const Ratio& slowdown, double limit) {
    if (!slowdown.interval) return {Status::kInconclusive, "too few runs"};
    const auto [low, high] = *slowdown.interval;
    const double before_ms = median(series.before) * series.times_in_request;
    const auto exceeds = [&](double factor, double most) {
        return factor > most && (factor - 1) * before_ms > kLeastMs;
    };
    if (exceeds(low, limit)) return {Status::kBlocked, "slower"};
    if (exceeds(slowdown.estimate, limit)) return {Status::kInconclusive, "may be slower"};
    if (exceeds(high, std::max(limit, kUnexcluded))) return {Status::kInconclusive, "too noisy"};
    if (exceeds(high, limit)) return {Status::kPassed, "within noise"};
    return {Status::kPassed, high < 1 / limit ? "faster" : "held"};
}

}  // namespace

Findings judge_performance(Comparison& comparison) {
    const std::vector<Series> all = series_of(comparison.baseline, comparison.candidate);
    if (all.empty()) return {{Status::kInconclusive, "requests", "not compared", "none was timed in both reports"}};
    Findings findings;
    for (const Series& series : all) {
        const Ratio slowdown = ratio_of(series.after, series.before, kRisk / static_cast<double>(all.size()));
        const auto [status, result] = weigh(series, slowdown, comparison.policy.max_slowdown);
        const auto shown = [&](const std::vector<double>& samples) {
            return series.is_rate ? 1000 / median(samples) : median(samples);
        };
        const Measurement& figure = comparison.measurements.emplace_back(
            Measurement{series.subject, series.is_rate ? "tokens/s" : "ms", shown(series.before), shown(series.after),
                        slowdown, status});
        const std::string interval =
            slowdown.interval ? fmt::format(" ({:.2f} to {:.2f})", slowdown.interval->low, slowdown.interval->high)
                              : "; raise 'repetitions' for an interval";
        findings.push_back({status, series.subject, result,
                            fmt::format("{:.1f} became {:.1f} {}: {:.2f} times as long{}", figure.baseline,
                                        figure.candidate, figure.unit, slowdown.estimate, interval)});
    }
    return findings;
}

}  // namespace vkserve::promote
