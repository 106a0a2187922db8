// cpp-httplib parses requests and writes replies. The sockets are ours, as it has no limit on the time for a request.

#include "server/http/server.h"

// That resolver needs libanl before glibc 2.34, which the package does not link, and only clients gain from it.
#undef CPPHTTPLIB_USE_NON_BLOCKING_GETADDRINFO
#include <httplib.h>
#include <spdlog/spdlog.h>

#include <limits>
#include <system_error>

#include "engine/base/utf8.h"
#include "server/http/acceptor.h"
#include "server/http/body.h"
#include "server/http/gate.h"
#include "server/http/replies.h"

namespace vkserve::http {
namespace {

/// One request and its reply. The library can read that request's bytes through it, and no others.
struct Exchange final : httplib::Stream {
    Exchange(Connection& client, Head request_head, bool spare)
        : connection(client),
          head(std::move(request_head)),
          unread(head.bytes + std::min(head.body_bytes.value_or(kEndless), kEndless)),
          is_spare(spare),
          is_last(spare || head.asks_to_close),
          record{.id = request_id(head.request_id), .client = client.peer()} {}

    // NOLINTBEGIN(modernize-use-override): which of these are virtual depends on the library's version
    ssize_t read(char* bytes, size_t size) {
        if (unread == 0) return 0;
        const size_t got = connection.read({bytes, std::min<uint64_t>(size, unread)});
        unread -= got;
        return got == 0 ? -1 : static_cast<ssize_t>(got);
    }
    ssize_t write(const char* bytes, size_t size) {
        return connection.write({bytes, size}) ? static_cast<ssize_t>(size) : -1;
    }
    [[nodiscard]] bool is_readable() const { return unread > 0; }
    [[nodiscard]] bool wait_readable() const { return unread > 0; }
    [[nodiscard]] bool is_writable() const { return connection.client_is_there(); }
    [[nodiscard]] bool wait_writable() const { return connection.client_is_there(); }
    void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const {}
    void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const {}
    [[nodiscard]] socket_t socket() const { return connection.socket(); }
    [[nodiscard]] time_t duration() const { return 0; }
    // NOLINTEND(modernize-use-override)

    static constexpr uint64_t kEndless = uint64_t{1} << 62;

    Connection& connection;
    const Head head;
    uint64_t unread;  // bytes of the request; for one in chunks it never reaches 0
    const bool is_spare;
    bool is_last;  // on its connection
    bool is_under_way = false;
    const Route* route = nullptr;
    std::optional<Problem> refusal;
    Record record;
};

thread_local Exchange* exchange = nullptr;  // the library gives its handlers no context

void set_headers(const Headers& headers, httplib::Response& response) {
    for (const auto& [name, value] : headers) response.set_header(name, value);
}

void send_problem(const Problem& problem, httplib::Response& response) {
    exchange->record.note(problem);
    response.status = problem.status;
    set_headers(problem_headers(exchange->route, problem), response);
    response.set_content(problem_body(exchange->route, problem), kJsonType);
}

void send_stream(Response reply, bool in_chunks, httplib::Response& response) {
    const auto provide = [reply = std::move(reply)](size_t /*offset*/, httplib::DataSink& sink) {
        const auto write = [&sink](std::string_view bytes) { return sink.write(bytes.data(), bytes.size()); };
        if (!send_events(*exchange->route, reply, exchange->connection, write, exchange->record)) return false;
        sink.done();
        return true;
    };
    set_headers(event_headers(), response);
    if (in_chunks) {
        response.set_chunked_content_provider("text/event-stream", provide);
    } else {
        response.set_content_provider("text/event-stream", provide);
    }
}

bool knows_chunks(const httplib::Request& request) { return request.version != "HTTP/1.0"; }

/// Where the end of the request is in doubt, what follows it is never taken for another.
void settle_connection(const httplib::Request& request, httplib::Response& response) {
    const bool is_in_doubt = exchange->unread > 0 || response.status >= 400 || !knows_chunks(request);
    if (is_in_doubt || response.has_header("Connection")) exchange->is_last = true;
    exchange->unread = 0;
    if (exchange->is_last && !response.has_header("Connection")) {
        response.headers.erase("Keep-Alive");
        response.set_header("Connection", "close");
    }
}

void begin_reply(const httplib::Request& request, httplib::Response& response) {
    settle_connection(request, response);
    Record& record = exchange->record;
    record.method = request.method;
    record.path = request.path;
    record.status = response.status;
    response.set_header("X-Request-Id", record.id);
    response.set_header("Date", current_date());
    // The library adds these, though Range is ignored and a 204 may have no length.
    response.headers.erase("Accept-Ranges");
    if (response.status == 204) response.headers.erase("Content-Length");
}

}  // namespace

class Server::Protocol final : httplib::Server {
public:
    Protocol(const ServerOptions& options, std::vector<Route> routes)
        : limits_(options.limits), gate_(options, std::move(routes)), on_reply_(options.on_reply) {
        set_payload_max_length(limits_.body_bytes);
        set_keep_alive_timeout(std::chrono::duration_cast<std::chrono::seconds>(limits_.timeout).count());
        set_keep_alive_max_count(std::numeric_limits<int>::max());
        set_handlers();
        bind(options.host, options.port);
        if (options.api_keys.empty() && !is_on_loopback(svr_sock_)) {
            spdlog::warn("{} is open to the network without a key; set one with --api-key or --api-key-file", url);
        }
        acceptor.emplace(svr_sock_, limits_, [this](Connection& client, bool is_spare) { serve(client, is_spare); });
    }

    ~Protocol() override { acceptor.reset(); }  // its threads use the rest

    std::string url;
    std::atomic<size_t> under_way = 0;
    std::optional<Acceptor> acceptor;

private:
    void bind(const std::string& host, uint16_t port) {
        // The library's own options would let a second server share the port.
        bool resolved = false;
        set_socket_options([&resolved](auto socket) {
            const int yes = 1;
            setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
            resolved = true;
        });
        const int bound = port == 0 ? bind_to_any_port(host) : (bind_to_port(host, port) ? port : -1);
        if (bound < 0) {
            const std::string cause = resolved ? std::generic_category().message(errno) : "no such host";
            fail("cannot bind to {} port {}: {}", printable(host), port, cause);
        }
        const bool ipv6 = host.find(':') != std::string::npos;
        url = ipv6 ? fmt::format("http://[{}]:{}", host, bound) : fmt::format("http://{}:{}", host, bound);
    }

    void set_handlers() {
        const Headers common = common_headers();
        set_default_headers({common.begin(), common.end()});
        set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
            return answer_from_head(request, response) ? HandlerResponse::Handled : HandlerResponse::Unhandled;
        });
        Post(".*", [this](const httplib::Request& request, httplib::Response& response,
                          const httplib::ContentReader& read) { answer(request, response, &read); });
        set_error_handler([this](const httplib::Request& /*request*/, httplib::Response& response) {
            if (response.body.empty()) send_problem(problem_of_status(response.status), response);
        });
        set_post_routing_handler(begin_reply);
    }

    void serve(Connection& connection, bool is_spare) {
        while (connection.await_request()) {
            if (!serve_request(connection, is_spare)) return connection.linger();
        }
        if (is_spare) turn_away(connection, too_many_connections());
    }

    /// For a request whose head could not be read.
    void turn_away(Connection& connection, const Problem& problem) const {
        Record record{.id = request_id(""), .client = connection.peer()};
        record.note(problem);
        connection.write(closing_reply(gate_.route_of(path_in(connection.unread())), problem, record.id));
        file_record(record);
    }

    void file_record(const Record& record) const {
        log_record(record);
        if (on_reply_) on_reply_(record);
    }

    /// Returns whether another may follow.
    bool serve_request(Connection& connection, bool is_spare) {
        std::optional<Exchange> current;
        try {
            current.emplace(connection, await_head(connection), is_spare);
        } catch (const ProblemError& error) {
            turn_away(connection, is_spare ? too_many_connections() : error.problem());
            return false;
        }
        current->route = gate_.route_of(path_in(connection.unread()));  // for the library's own refusals
        exchange = &*current;
        bool closed = false;
        const bool sent = process_request(*current, connection.peer(), 0, "", 0, is_spare, closed,
                                          [this](const httplib::Request& request) { admit(request); });
        exchange = nullptr;
        if (!sent && current->record.error.empty()) current->record.note(client_left());
        file_record(current->record);
        if (current->is_under_way) --under_way;
        return sent && !closed && !current->is_last;
    }

    void admit(const httplib::Request& request) const {
        const Route* route = exchange->route = gate_.route_of(request.path);
        if (exchange->is_spare && (route == nullptr || route->needs_key || route->method != Method::kGet)) {
            exchange->refusal = too_many_connections();
        } else if (request.method != "OPTIONS") {
            exchange->refusal = gate_.refusal(request.method, request.path, exchange->head);
        }
        if (!exchange->refusal && request.is_multipart_form_data()) {
            exchange->refusal = Problem{415, "the request body must be JSON, not a form"};
        }
    }

    /// Answers every request but a POST whose body is worth reading.
    bool answer_from_head(const httplib::Request& request, httplib::Response& response) {
        if (exchange->refusal) {
            send_problem(*exchange->refusal, response);
        } else if (request.method == "OPTIONS") {
            response.status = 204;
            set_headers(preflight_headers(), response);
        } else if (exchange->route->method == Method::kGet) {
            answer(request, response, nullptr);
        } else {
            if (exchange->head.awaits_continue) exchange->connection.write("HTTP/1.1 100 Continue\r\n\r\n");
            return false;
        }
        return true;
    }

    void answer(const httplib::Request& request, httplib::Response& response, const httplib::ContentReader* read) {
        try {
            Response reply = call_route(request, response, read);
            response.status = 200;
            set_headers(reply.headers, response);
            if (reply.stream) {
                send_stream(std::move(reply), knows_chunks(request), response);
            } else {
                response.set_content(reply.await_body ? reply.await_body() : std::move(reply.body), reply.type);
            }
        } catch (const std::exception&) {
            send_problem(logged_current_problem(), response);
        }
    }

    /// Reads the body itself, because the library would take the type that `curl -d` sends for a form, of 8 kB at most.
    Response call_route(const httplib::Request& request, const httplib::Response& response,
                        const httplib::ContentReader* read) {
        Body body(limits_, all_body_bytes_);
        bool fits = true;
        const auto keep = [&](const char* bytes, size_t size) { return fits = body.append({bytes, size}); };
        if (read != nullptr && !(*read)(keep)) {
            throw ProblemError(fits ? problem_of_status(response.status) : no_memory_for_body());
        }
        Body unpacked(limits_, all_body_bytes_);
        const bool is_packed = read != nullptr && !exchange->head.content_encoding.empty();
        if (is_packed) unpacked.append_unpacked(body.text());
        exchange->is_under_way = true;
        ++under_way;
        const Route& route = *exchange->route;
        const size_t fixed = route.path.size() - (route.path.ends_with('*') ? 1 : 0);
        return route.handle({.tail = std::string_view(request.path).substr(fixed),
                             .body = (is_packed ? unpacked : body).text(),
                             .connected = [&client = exchange->connection] { return client.client_is_there(); },
                             .usage = exchange->record.usage});
    }

    /// For a request that the library could not read.
    [[nodiscard]] Problem problem_of_status(int status) const {
        if (exchange->connection.interruption()) return *exchange->connection.interruption();
        if (status == 413) return body_too_large(limits_);
        return {400, "the request is not valid HTTP"};
    }

    Limits limits_;
    Gate gate_;
    std::function<void(const Record&)> on_reply_;
    std::atomic<size_t> all_body_bytes_ = 0;
};

Server::Server(const ServerOptions& options, std::vector<Route> routes)
    : protocol_(std::make_unique<Protocol>(options, std::move(routes))) {}

Server::~Server() = default;

std::string Server::url() const { return protocol_->url; }

size_t Server::requests_under_way() const { return protocol_->under_way; }

bool Server::stop(std::chrono::milliseconds patience) { return protocol_->acceptor->stop(patience); }

}  // namespace vkserve::http
