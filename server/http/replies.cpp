#include "server/http/replies.h"

#include <fmt/chrono.h>
#include <spdlog/spdlog.h>

#include <ctime>

#include "engine/base/utf8.h"
#include "server/http/limits.h"

namespace vkserve::http {
namespace {

using Clock = std::chrono::steady_clock;

class BufferedEvents final : public EventStream {
public:
    BufferedEvents(const Connection& connection, const std::function<bool(std::string_view)>& write)
        : connection_(connection), write_(write) {}

    void add_named(std::string_view name, std::string_view data) override {
        if (!name.empty()) buffer_.append("event: ").append(name).append("\n");
        buffer_.append("data: ").append(data).append("\n\n");
    }

    bool flush() override {
        const auto now = Clock::now();
        if (buffer_.empty()) {
            if (now - last_write_ < kCommentInterval) return connection_.client_is_there();
            buffer_ = ": keep-alive\n\n";
        }
        last_write_ = now;
        const bool sent = write_(buffer_);
        buffer_.clear();
        return sent;
    }

private:
    const Connection& connection_;
    const std::function<bool(std::string_view)>& write_;
    std::string buffer_;
    Clock::time_point last_write_ = Clock::now();
};

bool has_own_errors(const Route* route) { return route != nullptr && route->write_problem != nullptr; }

}  // namespace

Headers common_headers() {
    return {{"Server", "vkserve"},
            {"X-Content-Type-Options", "nosniff"},
            {"Access-Control-Allow-Origin", "*"},
            {"Access-Control-Expose-Headers", "Retry-After, X-Request-Id"}};
}

Headers preflight_headers() {
    return {{"Access-Control-Allow-Methods", "GET, POST, OPTIONS"},
            {"Access-Control-Allow-Headers", "*, Authorization, Content-Type"},
            {"Access-Control-Max-Age", "7200"}};
}

Headers event_headers() {
    return {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}};  // or nginx holds events back
}

std::string current_date() { return fmt::format("{:%a, %d %b %Y %T} GMT", fmt::gmtime(std::time(nullptr))); }

Headers problem_headers(const Route* route, const Problem& problem) {
    if (problem.status == 401) return {{"WWW-Authenticate", "Bearer"}};
    if (problem.status == 429 || problem.status == 503) return {{"Retry-After", "1"}};
    if (problem.status != 405 || route == nullptr) return {};
    return {{"Allow", route->method == Method::kPost ? "POST, OPTIONS" : "GET, HEAD, OPTIONS"}};
}

std::string problem_body(const Route* route, const Problem& problem) {
    return has_own_errors(route) ? route->write_problem(problem) : problem.json();
}

std::string closing_reply(const Route* route, const Problem& problem, std::string_view request_id) {
    std::string head = fmt::format("HTTP/1.1 {} Refused\r\nConnection: close\r\nDate: {}\r\nX-Request-Id: {}\r\n",
                                   problem.status, current_date(), request_id);
    for (const Headers& headers : {common_headers(), problem_headers(route, problem)}) {
        for (const auto& [name, value] : headers) head += fmt::format("{}: {}\r\n", name, value);
    }
    const std::string body = problem_body(route, problem);
    return fmt::format("{}Content-Type: {}\r\nContent-Length: {}\r\n\r\n{}", head, kJsonType, body.size(), body);
}

Problem logged_current_problem() {
    Problem problem = current_problem();
    if (problem.status == 500) spdlog::error("a request failed: {}", printable(problem.message, 300));
    return problem;
}

bool send_events(const Route& route, const Response& reply, const Connection& connection,
                 const std::function<bool(std::string_view)>& write, Record& record) {
    BufferedEvents events(connection, write);
    try {
        reply.stream(events);
    } catch (const std::exception&) {
        const Problem problem = logged_current_problem();
        record.note(problem);
        if (!reply.report || !reply.report(problem)) {
            events.add_named(has_own_errors(&route) ? "error" : "", problem_body(&route, problem));
        }
    }
    return events.flush();
}

}  // namespace vkserve::http
