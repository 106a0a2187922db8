#include "server/http/server.h"

// That resolver needs libanl before glibc 2.34, which the package does not link, and only clients gain from it.
#undef CPPHTTPLIB_USE_NON_BLOCKING_GETADDRINFO
// An idle connection wakes this often to see whether the server has stopped.
#define CPPHTTPLIB_KEEPALIVE_TIMEOUT_CHECK_INTERVAL_USECOND 100000
#include <httplib.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <condition_variable>
#include <future>
#include <limits>
#include <mutex>
#include <system_error>
#include <thread>

#include "engine/base/utf8.h"
#include "server/http/error.h"
#include "server/http/keys.h"

namespace vkserve::http {
namespace {

using Clock = std::chrono::steady_clock;
using Handled = httplib::Server::HandlerResponse;

/// A connection holds its thread for life, so in a pool idle connections would starve busy ones.
class ThreadPerConnection final : public httplib::TaskQueue {
public:
    bool enqueue(std::function<void()> serve) override {
        std::unique_lock lock(mutex_);
        ended_.wait(lock, [this] { return running_ < kMaxConnections; });
        try {
            std::thread([this, serve = std::move(serve)] { run(serve); }).detach();
        } catch (const std::system_error& error) {
            spdlog::warn("dropped a connection: cannot start a thread: {}", error.what());
            return false;
        }
        ++running_;
        return true;
    }

    void shutdown() override {
        std::unique_lock lock(mutex_);
        ended_.wait(lock, [this] { return running_ == 0; });
    }

private:
    void run(const std::function<void()>& serve) {
        serve();
        std::unique_lock lock(mutex_);
        --running_;
        std::notify_all_at_thread_exit(ended_, std::move(lock));
    }

    std::mutex mutex_;
    std::condition_variable ended_;
    size_t running_ = 0;
};

class ChunkedEvents final : public EventStream {
public:
    explicit ChunkedEvents(httplib::DataSink& sink) : sink_(sink) {}

    void add_named(std::string_view name, std::string_view data) override {
        if (!name.empty()) buffer_.append("event: ").append(name).append("\n");
        buffer_.append("data: ").append(data).append("\n\n");
    }

    bool flush() override {
        const auto now = Clock::now();
        if (buffer_.empty()) {
            if (now - last_write_ < kCommentInterval) return sink_.is_writable();
            buffer_ = ": keep-alive\n\n";
        }
        last_write_ = now;
        const bool sent = sink_.write(buffer_.data(), buffer_.size());
        buffer_.clear();
        return sent;
    }

private:
    httplib::DataSink& sink_;
    std::string buffer_;
    Clock::time_point last_write_ = Clock::now();
};

Problem logged_current_problem() {
    Problem problem = current_problem();
    if (problem.status == 500) spdlog::error("a request failed: {}", printable(problem.message, 300));
    return problem;
}

std::string problem_body(const Route* route, const Problem& problem) {
    return route != nullptr && route->write_problem != nullptr ? route->write_problem(problem) : problem.json();
}

void send_problem(const Route* route, const Problem& problem, httplib::Response& response) {
    response.status = problem.status;
    if (problem.status == 401) response.set_header("WWW-Authenticate", "Bearer");
    if (problem.status == 429 || problem.status == 503) response.set_header("Retry-After", "1");
    response.set_content(problem_body(route, problem), kJsonType);
}

void send_events(const Route& route, std::function<void(EventStream&)> produce, httplib::Response& response) {
    response.set_header("Cache-Control", "no-cache");
    response.set_header("X-Accel-Buffering", "no");  // or nginx holds events back
    response.set_chunked_content_provider(
        "text/event-stream", [&route, produce = std::move(produce)](size_t /*offset*/, httplib::DataSink& sink) {
            ChunkedEvents events(sink);
            try {
                produce(events);
            } catch (const std::exception&) {
                events.add_named(route.write_problem != nullptr ? "error" : "",
                                 problem_body(&route, logged_current_problem()));
            }
            if (!events.flush()) return false;
            sink.done();
            return true;
        });
}

void answer(const Route& route, const httplib::Request& request, std::string_view body, httplib::Response& response) {
    try {
        const size_t fixed = route.path.size() - (route.path.ends_with('*') ? 1 : 0);
        Response reply =
            route.handle({.tail = std::string_view(request.path).substr(fixed), .body = body, .connected = [&request] {
                              return !request.is_connection_closed();
                          }});
        response.status = 200;
        if (reply.stream) {
            send_events(route, std::move(reply.stream), response);
        } else {
            response.set_content(reply.await_body ? reply.await_body() : std::move(reply.body), reply.type);
        }
    } catch (const std::exception&) {
        send_problem(&route, logged_current_problem(), response);
    }
}

/// Reads the body itself, because the library would take the type that `curl -d` sends for a form, of 8 kB at most.
void answer_post(const Route& route, const httplib::Request& request, httplib::Response& response,
                 const httplib::ContentReader& read) {
    std::string body;
    const bool complete = read([&body](const char* data, size_t size) {
        body.append(data, size);
        return true;
    });
    if (complete) {
        answer(route, request, body, response);
    } else {
        response.status = std::max(response.status, 400);
    }
}

/// Pages on any origin may call the API. They need a key like everybody else, and cookies play no part.
void answer_preflight(httplib::Response& response) {
    response.status = 204;
    response.set_header("Access-Control-Allow-Methods", "GET, POST, OPTIONS");
    response.set_header("Access-Control-Allow-Headers", "*, Authorization, Content-Type");
    response.set_header("Access-Control-Max-Age", "7200");
}

/// For the statuses that the library sets by itself.
Problem problem_of_status(int status) {
    if (status == 413) return {413, fmt::format("the request body is over the limit of {} MiB", kMaxBodyBytes >> 20)};
    if (status == 400) return {400, "the request is not valid HTTP, or did not arrive whole"};
    return {status, httplib::status_message(status)};
}

bool matches(const Route& route, std::string_view path) {
    const std::string_view pattern = route.path;
    return pattern.ends_with('*') ? path.starts_with(pattern.substr(0, pattern.size() - 1)) : path == pattern;
}

/// The usual soft limit of 1024 files is below kMaxConnections. If this fails, connections wait sooner.
void raise_open_file_limit() {
    rlimit limit{};
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
    limit.rlim_cur = std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, 2 * kMaxConnections));
    setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

class Server::Listener {
public:
    Listener(const ServerOptions& options, std::vector<Route> routes)
        : keys_(options.api_keys), routes_(std::move(routes)) {
        raise_open_file_limit();
        set_limits();
        set_handlers();
        bind(options.host, options.port);
        listening_ = std::async(std::launch::async, [this] { server_.listen_after_bind(); });
        server_.wait_until_ready();
    }

    [[nodiscard]] const std::string& url() const { return url_; }

    bool stop(std::chrono::milliseconds patience) {
        if (!std::exchange(stopped_, true)) server_.stop();
        return listening_.wait_for(patience) == std::future_status::ready;
    }

private:
    void set_limits() {
        server_.new_task_queue = [] { return new ThreadPerConnection; };
        server_.set_tcp_nodelay(true);
        server_.set_payload_max_length(kMaxBodyBytes);
        server_.set_read_timeout(kSocketTimeout);
        server_.set_write_timeout(kSocketTimeout);
        server_.set_keep_alive_timeout(kSocketTimeout.count());
        server_.set_keep_alive_max_count(std::numeric_limits<int>::max());
    }

    void set_handlers() {
        server_.set_default_headers({{"Server", "vkserve"},
                                     {"Access-Control-Allow-Origin", "*"},
                                     {"Access-Control-Expose-Headers", "Retry-After"}});
        server_.set_pre_routing_handler([this](const auto& request, auto& response) {
            return answer_from_head(request, response) ? Handled::Handled : Handled::Unhandled;
        });
        for (const Route& route : routes_) {
            if (route.method != Method::kPost) continue;
            server_.Post(route.path,
                         [&route](const httplib::Request& request, httplib::Response& response,
                                  const httplib::ContentReader& read) { answer_post(route, request, response, read); });
        }
        server_.set_error_handler([this](const httplib::Request& request, httplib::Response& response) {
            if (response.body.empty()) send_problem(route_of(request), problem_of_status(response.status), response);
        });
        if (!spdlog::should_log(spdlog::level::debug)) return;
        server_.set_logger([](const httplib::Request& request, const httplib::Response& response) {
            spdlog::debug("{} {} {} {}", request.remote_addr, printable(request.method), printable(request.path),
                          response.status);
        });
    }

    void bind(const std::string& host, uint16_t port) {
        // The library's own options would let a second server share the port.
        server_.set_socket_options([this](auto socket) {
            const int yes = 1;
            setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
            socket_ = socket;
        });
        const int bound = port == 0 ? server_.bind_to_any_port(host) : (server_.bind_to_port(host, port) ? port : -1);
        if (bound < 0) {
            const std::string cause = socket_ < 0 ? "no such host" : std::generic_category().message(errno);
            fail("cannot bind to {} port {}: {}", printable(host), port, cause);
        }
        listen(socket_, kMaxConnections);  // again, because the library's backlog is 5
        const bool ipv6 = host.find(':') != std::string::npos;
        url_ = ipv6 ? fmt::format("http://[{}]:{}", host, bound) : fmt::format("http://{}:{}", host, bound);
    }

    [[nodiscard]] const Route* route_of(const httplib::Request& request) const {
        const auto found = std::ranges::find_if(routes_, [&](const Route& one) { return matches(one, request.path); });
        return found == routes_.end() ? nullptr : &*found;
    }

    [[nodiscard]] bool has_key(const httplib::Request& request) const {
        return !keys_.required() || keys_.accept(request.get_header_value("Authorization")) ||
               keys_.accept(request.get_header_value("X-Api-Key"));
    }

    /// Why the request line and the headers rule a request out. `route` is null for an unknown path.
    [[nodiscard]] std::optional<Problem> refusal(const Route* route, const httplib::Request& request) const {
        if ((route == nullptr || route->needs_key) && !has_key(request)) {
            return Problem{.status = 401, .message = "the API key is missing or wrong", .code = "invalid_api_key"};
        }
        if (route == nullptr) return Problem{404, fmt::format("there is no endpoint {}", printable(request.path))};
        const std::string_view method = route->method == Method::kPost ? "POST" : "GET";
        if (method != (request.method == "HEAD" ? "GET" : request.method)) {
            return Problem{405, fmt::format("{} takes only {}", printable(request.path), method)};
        }
        if (request.get_header_value_u64("Content-Length") > kMaxBodyBytes) return problem_of_status(413);
        if (request.is_multipart_form_data()) return Problem{415, "the request body must be JSON, not a form"};
        return std::nullopt;
    }

    /// Answers every request but a POST whose body is worth reading.
    bool answer_from_head(const httplib::Request& request, httplib::Response& response) const {
        const Route* route = route_of(request);
        if (request.method == "OPTIONS") {
            answer_preflight(response);
        } else if (const auto problem = refusal(route, request)) {
            send_problem(route, *problem, response);
        } else if (route->method == Method::kGet) {
            answer(*route, request, {}, response);
        } else {
            return false;
        }
        return true;
    }

    Keys keys_;
    std::vector<Route> routes_;
    httplib::Server server_;
    int socket_ = -1;
    std::string url_;
    bool stopped_ = false;
    std::future<void> listening_;  // last, because its destructor waits for the threads that use the rest
};

Server::Server(const ServerOptions& options, std::vector<Route> routes)
    : listener_(std::make_unique<Listener>(options, std::move(routes))) {}

Server::~Server() { stop({}); }

std::string Server::url() const { return listener_->url(); }

bool Server::stop(std::chrono::milliseconds patience) { return listener_->stop(patience); }

}  // namespace vkserve::http
