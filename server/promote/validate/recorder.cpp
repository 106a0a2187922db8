#include "server/promote/validate/recorder.h"

#include <fmt/chrono.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <mutex>

#include "engine/base/utf8.h"
#include "engine/files/digest.h"
#include "server/promote/drift.h"
#include "server/promote/validate/criteria.h"
#include "server/promote/validate/identity.h"
#include "server/promote/validate/requests.h"

namespace vkserve::promote {
namespace {

std::string beginning_of(const Json& body) {
    constexpr size_t kShownBytes = 4096;
    std::string text = dump_json(body, 1);
    if (text.size() <= kShownBytes) return text;
    return text.substr(0, valid_utf8_prefix(std::string_view(text).substr(0, kShownBytes))) + "...";
}

/// Who shares a batch changes the last bits, so only figures can tell a sound output from another.
bool has_figures(const RequestResult& result) {
    return !result.output.embeddings.empty() || (result.takes_likeliest && !result.output.tokens.empty());
}

/// For ranking the clients' outputs. A client that parts with no drift may have been given another's token.
std::pair<double, bool> departure(const Output& alone, const Output& batched) {
    const Drift drift = drift_between(alone, batched);
    if (!drift.divergence) return {std::max(drift.greatest(), embedding_distance(alone, batched)), false};
    const size_t index = *drift.divergence;
    const bool both_go_on = index < alone.tokens.size() && index < batched.tokens.size();
    const double gap = both_go_on ? std::abs(alone.tokens[index].logprob - batched.tokens[index].logprob) : HUGE_VAL;
    return {std::max(drift.greatest(), gap), true};
}

}  // namespace

Recorder::Recorder(const Workload& workload) : workload_(workload), stream_errors_(workload.requests.size()) {
    report.created = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)));
    report.coverage.required = workload.coverage;
    report.throughput.clients = workload.clients;
    identify_workload(workload, report.identity);
    for (const WorkloadRequest& request : workload.requests) {
        report.requests.push_back({.id = request.id,
                                   .path = std::string(request.route->path),
                                   .body = beginning_of(request.body),
                                   .body_hash = sha256(dump_json(request.body)),
                                   .sign_off = request.criteria.sign_off});
    }
}

void Recorder::record_outputs(const Target& target) {
    for (size_t i = 0; i < report.requests.size(); ++i) {
        report.requests[i].takes_likeliest = takes_likeliest(workload_.requests[i], report.identity.facts);
        report.requests[i].output = ask(target, workload_.requests[i]);
    }
}

void Recorder::check_streams(const Target& target, bool is_deterministic) {
    Connection connection(target);
    for (const size_t i : working()) {
        const Output& whole = report.requests[i].output;
        try {
            const Streamed streamed = stream(connection, target, workload_.requests[i]);
            if (streamed.text.empty() && !whole.text.empty()) fail("the stream has no text, and the whole reply has");
            if (is_deterministic && streamed.text != whole.text) {
                fail("the stream's text is not the whole reply's: '{}'", printable(streamed.text, 200));
            }
        } catch (const Error& error) {
            stream_errors_[i] = error.what();
        }
    }
}

void Recorder::record_batches(const Target& target) {
    if (workload_.clients == 1) return;
    const std::vector<size_t> indices = working();
    std::mutex mutex;
    ask_together(target, requests_at(indices), workload_.clients, [&](size_t index, Output output) {
        const std::scoped_lock lock(mutex);
        RequestResult& result = report.requests[indices[index]];
        if (!output.error.empty()) {
            report.throughput.error = std::move(output.error);
        } else if (has_figures(result) &&
                   (!result.batched || departure(result.output, output) > departure(result.output, *result.batched))) {
            result.batched = std::move(output);
        }
    });
}

void Recorder::record_times(const Target& target) {
    spdlog::info("timing {} rounds", workload_.repetitions);
    for (uint32_t round = 0; round < workload_.repetitions; ++round) time_round(target);
}

void Recorder::time_round(const Target& target) {
    Connection connection(target);
    for (const size_t i : working()) {
        try {
            report.requests[i].latencies.push_back(stream(connection, target, workload_.requests[i]).latency);
        } catch (const Error& error) {
            stream_errors_[i] = error.what();
        }
    }
    const std::vector<const WorkloadRequest*> requests = requests_at(working());
    if (requests.empty() || !report.throughput.error.empty()) return;
    try {
        report.throughput.tokens_per_second.push_back(stream_together(target, requests, workload_.clients));
    } catch (const Error& error) {
        report.throughput.error = error.what();
    }
}

std::string Recorder::repeat(const Target& target) const {
    const std::vector<const WorkloadRequest*> requests = requests_at(working());
    for (const WorkloadRequest* request : requests) {
        const std::string error = ask(target, *request).error;
        if (!error.empty()) return fmt::format("the request '{}' failed: {}", request->id, error);
    }
    try {
        if (workload_.clients > 1) stream_together(target, requests, workload_.clients);
    } catch (const Error& error) {
        return fmt::format("a request failed beside others: {}", error.what());
    }
    return {};
}

Report Recorder::finish() && {
    for (size_t i = 0; i < report.requests.size(); ++i) {
        RequestResult& result = report.requests[i];
        result.output_hash = result.output.hash();
        result.checks = check_criteria(workload_.requests[i].criteria, result);
        if (!stream_errors_[i].empty()) result.checks.push_back({"succeeds as a stream", false, stream_errors_[i]});
        if (!result.output.error.empty()) {
            spdlog::warn("{}: the request failed: {}", workload_.requests[i].place, result.output.error);
        }
    }
    return std::move(report);
}

std::vector<size_t> Recorder::working() const {
    std::vector<size_t> indices;
    for (size_t i = 0; i < report.requests.size(); ++i) {
        if (report.requests[i].output.error.empty() && stream_errors_[i].empty()) indices.push_back(i);
    }
    return indices;
}

std::vector<const WorkloadRequest*> Recorder::requests_at(const std::vector<size_t>& indices) const {
    std::vector<const WorkloadRequest*> requests;
    requests.reserve(indices.size());
    for (const size_t i : indices) requests.push_back(&workload_.requests[i]);
    return requests;
}

}  // namespace vkserve::promote
