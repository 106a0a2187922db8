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
#include "server/promote/workload/pictures.h"

namespace vkserve::promote {
namespace {

std::string beginning_of(const Json& body) {
    constexpr size_t kShownBytes = 4096;
    std::string text = dump_json(without_base64(body), 1);
    if (text.size() <= kShownBytes) return text;
    return text.substr(0, valid_utf8_prefix(std::string_view(text).substr(0, kShownBytes))) + "...";
}

/// As a multiple of the usual limits.
double departure(const Output& alone, const Output& batched) {
    constexpr DriftLimits kUsual;
    const Drift drift = drift_between(alone, batched);
    return std::max(drift.greatest() / kUsual.greatest,
                    std::max(drift.mean(), embedding_distance(alone, batched)) / kUsual.mean);
}

/// Of the clients that got one answer, only the furthest from the output alone is kept, so that reports stay small.
void add_batched(Output output, RequestResult& result) {
    const auto known = std::ranges::find_if(result.batched, [&output](const Output& other) {
        return other.hash() == output.hash() && other.finish == output.finish &&
               other.tokens.size() == output.tokens.size();
    });
    if (known == result.batched.end()) {
        result.batched.push_back(std::move(output));
    } else if (departure(result.output, output) > departure(result.output, *known)) {
        *known = std::move(output);
    }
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
        try {
            require_same_stream(report.requests[i].output, stream(connection, target, workload_.requests[i]).output,
                                is_deterministic);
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
        if (!output.error.empty()) {
            report.throughput.error = std::move(output.error);
        } else {
            add_batched(std::move(output), report.requests[indices[index]]);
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
