#include "server/promote/validate/requests.h"

#include <algorithm>
#include <future>

#include "engine/base/error.h"
#include "engine/base/strings.h"
#include "engine/base/utf8.h"
#include "engine/files/json_file.h"

namespace vkserve::promote {
namespace {

using Stopwatch = std::chrono::steady_clock;

// Without the last, a repeated request would skip its prompt.
constexpr std::string_view kRepeatable = R"({"temperature": 0, "seed": 1, "cache_prompt": false})";

double milliseconds_since(Stopwatch::time_point start) {
    return std::chrono::duration<double, std::milli>(Stopwatch::now() - start).count();
}

/// The request's own fields come first, but the pass decides on streaming. A null takes a field out.
std::string body_for(const Target& target, const WorkloadRequest& request, std::string_view wishes) {
    Json body = request.body;
    for (const char* key : {"stream", "stream_options"}) body.erase(key);
    if (!target.model.empty()) body.emplace("model", Json(target.model));
    for (const std::string_view more : {request.route->generates ? kRepeatable : "{}", wishes}) {
        const Json defaults = Json::parse(more);
        for (const auto& field : defaults.items()) body.emplace(field.key(), Json(field.value()));
    }
    if (json_member(body, "logprobs") != true) body.erase("top_logprobs");
    for (const auto& field : request.body.items()) {
        if (field.value().is_null()) body.erase(field.key());
    }
    return dump_json(body);
}

/// Follows server-sent events, each of which is one line of data.
class StreamWatch {
public:
    void add(std::string_view piece) {
        for (size_t end = piece.find('\n'); end != std::string_view::npos; end = piece.find('\n')) {
            read_line(std::exchange(partial_, {}).append(piece.substr(0, end)));
            piece.remove_prefix(end + 1);
        }
        partial_ += piece;
    }

    [[nodiscard]] Latency finish() const {
        if (!has_events_) fail("the reply is not a stream of events");
        const double total = milliseconds_since(start_);
        return {first_token_ms_.value_or(total), total, reported_tokens_.value_or(outputs_)};
    }

private:
    void read_line(std::string_view line) {
        if (line.starts_with("error:")) fail("{}", printable(line, 300));  // as older llama-servers send it
        if (!line.starts_with("data:")) return;
        const std::string_view data = trimmed(line.substr(line.find(':') + 1));
        if (data == "[DONE]") return;
        const StreamEvent event = read_event(parse_json(data, "an event"));
        if (!event.error.empty()) fail("{}", printable(event.error, 300));
        has_events_ = true;
        if (event.tokens) reported_tokens_ = event.tokens;
        if (event.has_output && outputs_++ == 0) first_token_ms_ = milliseconds_since(start_);
    }

    Stopwatch::time_point start_ = Stopwatch::now();
    std::string partial_;
    bool has_events_ = false;
    std::optional<double> first_token_ms_;
    std::optional<uint64_t> reported_tokens_;
    uint64_t outputs_ = 0;  // events that had any, which stand for the tokens if the server reports none
};

}  // namespace

Output ask(const Target& target, const WorkloadRequest& request) {
    const Route& route = *request.route;
    try {
        const std::string text =
            Connection(target).fetch(route.path, body_for(target, request, route.asks_for_logprobs));
        const Json reply = parse_json(text, "the reply");
        if (const std::string message = error_in(reply); !message.empty()) fail("{}", printable(message, 300));
        Output output = route.read(reply);
        // llama-server lists the end token, without a spelling.
        if (!output.tokens.empty() && output.tokens.back().token.empty()) output.tokens.pop_back();
        return output;
    } catch (const Error& error) {
        return {.error = error.what()};
    }
}

Latency time_request(Connection& connection, const Target& target, const WorkloadRequest& request) {
    const Route& route = *request.route;
    const std::string body = body_for(target, request, route.asks_for_stream);
    if (!route.generates) {
        const Stopwatch::time_point start = Stopwatch::now();
        connection.fetch(route.path, body);
        const double total = milliseconds_since(start);
        return {total, total, 0};
    }
    StreamWatch watch;
    connection.exchange(route.path, body, [&watch](std::string_view piece) { watch.add(piece); });
    return watch.finish();
}

double run_together(const Target& target, Requests requests, uint32_t clients) {
    const auto run_client = [&](size_t first) {
        Connection connection(target);
        uint64_t tokens = 0;
        for (size_t i = 0; i < requests.size(); ++i) {
            const Latency latency = time_request(connection, target, *requests[(first + i) % requests.size()]);
            tokens += std::max<uint64_t>(latency.tokens, 1);
        }
        return tokens;
    };
    const Stopwatch::time_point start = Stopwatch::now();
    std::vector<std::future<uint64_t>> running(clients);
    for (size_t i = 0; i < clients; ++i) running[i] = std::async(std::launch::async, run_client, i);
    uint64_t tokens = 0;
    for (std::future<uint64_t>& client : running) tokens += client.get();
    return static_cast<double>(tokens) * 1000 / milliseconds_since(start);
}

bool takes_likeliest(const WorkloadRequest& request) {
    const auto is_neutral = [&request](const char* key) {
        return !request.body.contains(key) || request.body[key] == 0;
    };
    return std::ranges::all_of(std::array{"temperature", "logit_bias", "repeat_penalty", "repetition_penalty",
                                          "frequency_penalty", "presence_penalty"},
                               is_neutral);
}

}  // namespace vkserve::promote
