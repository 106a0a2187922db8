#include "server/promote/validate/criteria.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <functional>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "engine/grammar/schema.h"
#include "server/promote/statistics.h"

namespace vkserve::promote {
namespace {

/// Fails with the reason unless the criterion is met. May return a remark.
using Test = std::function<std::string()>;

std::string require(bool holds, std::string_view otherwise) {
    if (!holds) fail("{}", otherwise);
    return {};
}

std::string require_call(const ExpectedCall& expected, const std::vector<Call>& calls) {
    std::vector<std::string> names;
    for (const Call& call : calls) {
        names.push_back(printable(call.name));
        if (call.name != expected.name) continue;
        if (!expected.arguments) return {};
        if (grammar::satisfies(parse_json(call.arguments, "the text of the arguments"), *expected.arguments)) return {};
        names.back() += " with " + printable(call.arguments);
    }
    require(!names.empty(), "it calls no tool");
    fail("it calls {}", fmt::join(names, ", "));
}

double median_of(const std::vector<Latency>& latencies, const auto& figure) {
    require(!latencies.empty(), "it was not timed");
    return median(figures_of(latencies, figure));
}

std::string require_time(const std::vector<Latency>& latencies, double Latency::* figure, double most) {
    const double taken = median_of(latencies, figure);
    std::string remark = fmt::format("the median is {:.1f} ms", taken);
    require(taken <= most, remark);
    return remark;
}

std::string require_speed(const std::vector<Latency>& latencies, double least) {
    const double speed = 1000 / median_of(latencies, [](const Latency& latency) {
                             require(latency.tokens > 1, "the answer is too short to have a speed");
                             return latency.ms_per_token();
                         });
    std::string remark = fmt::format("the median is {:.1f}", speed);
    require(speed >= least, remark);
    return remark;
}

Check outcome_of(std::string criterion, const Output& output, const Test& test) {
    try {
        require(output.error.empty(), "the request failed");
        return {criterion, true, test()};
    } catch (const Error& error) {
        return {std::move(criterion), false, error.what()};
    }
}

std::vector<Check> check_output(const Criteria& criteria, const Output& output) {
    std::vector<Check> checks{{"succeeds", output.error.empty(), output.error}};
    const auto check = [&](std::string criterion, const Test& test) {
        checks.push_back(outcome_of(std::move(criterion), output, test));
    };
    const auto holds = [](const std::string& text, const std::string& part) {
        return text.find(part) != std::string::npos;
    };
    for (const std::string& part : criteria.contains) {
        check(fmt::format("contains '{}'", part), [&] { return require(holds(output.text, part), "it does not"); });
    }
    for (const std::string& part : criteria.not_contains) {
        check(fmt::format("does not contain '{}'", part),
              [&] { return require(!holds(output.text, part), "it does"); });
    }
    for (const Pattern& pattern : criteria.patterns) {
        check(fmt::format("matches '{}'", pattern.source()),
              [&] { return require(pattern.is_found_in(output.text), "it does not"); });
    }
    if (criteria.schema) {
        check("fits the schema", [&] {
            return require(grammar::satisfies(parse_json(output.text, "the answer"), *criteria.schema),
                           "it is JSON, but the schema refuses it");
        });
    }
    for (const ExpectedCall& call : criteria.calls) {
        check(fmt::format("calls {}{}", call.name, call.arguments ? " with fitting arguments" : ""),
              [&] { return require_call(call, output.calls); });
    }
    return checks;
}

/// Adds one check for each criterion, which all the outputs must meet.
void check_others(const Criteria& criteria, const std::vector<const Output*>& outputs, std::string_view suffix,
                  std::vector<Check>& checks) {
    const size_t first = checks.size();
    for (const Output* output : outputs) {
        size_t index = first;
        for (Check& check : check_output(criteria, *output)) {
            check.criterion += suffix;
            if (index == checks.size()) checks.push_back({.passed = true});
            if (checks[index].passed) checks[index] = std::move(check);
            ++index;
        }
    }
}

}  // namespace

std::vector<Check> check_criteria(const Criteria& criteria, const RequestResult& result) {
    std::vector<Check> checks = check_output(criteria, result.output);
    if (result.is_served_otherwise()) check_others(criteria, {&result.as_served()}, kAsServed, checks);
    std::vector<const Output*> batched;
    for (const Output& output : result.batched) {
        if (output.hash() != result.as_served().hash()) batched.push_back(&output);
    }
    check_others(criteria, batched, kInBatch, checks);

    const std::vector<Latency>& latencies = result.latencies;
    const auto check = [&](std::string criterion, const Test& test) {
        checks.push_back(outcome_of(std::move(criterion), result.as_served(), test));
    };
    if (const auto most = criteria.most_first_token_ms) {
        check(fmt::format("begins within {} ms", *most),
              [&] { return require_time(latencies, &Latency::first_token_ms, *most); });
    }
    if (const auto most = criteria.most_total_ms) {
        check(fmt::format("ends within {} ms", *most),
              [&] { return require_time(latencies, &Latency::total_ms, *most); });
    }
    if (const auto least = criteria.least_tokens_per_second) {
        check(fmt::format("gives {} tokens a second", *least), [&] { return require_speed(latencies, *least); });
    }
    return checks;
}

void require_same_stream(const Output& whole, const Output& streamed, bool is_deterministic) {
    if (!whole.embeddings.empty()) return;
    if (streamed.transcript().empty() && !whole.transcript().empty()) {
        fail("the stream has no answer, and the whole reply has");
    }
    // A stream cannot take back the beginning of a call, which the whole reply may leave out.
    constexpr std::array kLimits{"length", "incomplete", "max_tokens", "model_context_window_exceeded"};
    const bool is_cut_short = std::ranges::count(kLimits, whole.finish) > 0;
    const bool is_same = streamed.text == whole.text && streamed.reasoning == whole.reasoning &&
                         (is_cut_short || streamed.calls == whole.calls);
    if (is_deterministic && !is_same)
        fail("the stream is not the whole reply: '{}'", printable(streamed.transcript(), 200));
}

}  // namespace vkserve::promote
