#include "server/http/record.h"

#include <spdlog/spdlog.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "engine/base/strings.h"
#include "engine/base/utf8.h"
#include "server/http/limits.h"
#include "server/log/log.h"

namespace vkserve::http {
namespace {

/// To the microsecond.
double to_milliseconds(double seconds) { return std::round(seconds * 1e6) / 1e3; }

/// Adds how the request went.
Json with_outcome(Json fields, const Record& record) {
    const std::chrono::duration<double> duration = std::chrono::steady_clock::now() - record.start;
    if (!record.error.empty()) fields["error"] = record.error;
    fields["duration_ms"] = to_milliseconds(duration.count());
    if (const std::optional<Usage>& usage = record.usage) {
        fields["prompt_tokens"] = usage->prompt_tokens;
        fields["cached_tokens"] = usage->cached_tokens;
        fields["completion_tokens"] = usage->generated_tokens;
        fields["queue_ms"] = to_milliseconds(usage->queue_seconds);
        fields["prompt_ms"] = to_milliseconds(usage->prompt_seconds);
        fields["completion_ms"] = to_milliseconds(usage->generation_seconds);
    }
    return fields;
}

}  // namespace

void Record::note(const Problem& problem) {
    status = problem.status;
    error = problem.code.empty() ? problem.type_name() : problem.code;
}

std::string request_id(std::string_view given) {
    const bool is_visible = std::ranges::all_of(given, [](char letter) { return letter > ' ' && letter <= '~'; });
    if (!given.empty() && given.size() <= kMaxRequestIdBytes && is_visible) return std::string(given);
    return random_id("req_");
}

void log_record(const Record& record) {
    const bool is_json = log::format() == log::Format::kJson;
    const spdlog::level::level_enum level =
        is_json && !record.is_routine() ? spdlog::level::info : spdlog::level::debug;
    if (!spdlog::should_log(level)) return;
    const std::string method = printable(record.method);
    const std::string path = printable(record.path);
    Json fields{{"request_id", record.id}};
    if (is_json) {
        fields.update({{"client", record.client}, {"method", method}, {"path", path}, {"status", record.status}});
    }
    log::event(level, is_json ? "request" : fmt::format("{} {} {} {}", record.client, method, path, record.status),
               with_outcome(std::move(fields), record));
}

}  // namespace vkserve::http
