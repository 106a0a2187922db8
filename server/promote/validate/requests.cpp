#include "server/promote/validate/requests.h"

#include <algorithm>
#include <atomic>
#include <future>

#include "engine/base/error.h"
#include "engine/base/strings.h"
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
    explicit StreamWatch(const Target& target) : target_(target) {}

    void add(std::string_view piece) {
        for (size_t end = piece.find('\n'); end != std::string_view::npos; end = piece.find('\n')) {
            read_line(std::exchange(partial_, {}).append(piece.substr(0, end)));
            piece.remove_prefix(end + 1);
        }
        partial_ += piece;
    }

    Streamed finish() && {
        if (!has_events_) fail("the reply is not a stream of events");
        if (!has_ended_) fail("the stream stops before the end of the answer");
        const double total = milliseconds_since(start_);
        for (Call& call : output_.calls) call = call_of(call.name, call.arguments);
        return {std::move(output_), {first_token_ms_.value_or(total), total, reported_tokens_.value_or(outputs_)}};
    }

private:
    void read_line(std::string_view line) {
        if (line.starts_with("error:")) fail("{}", target_.quote(line));  // as older llama-servers send it
        if (!line.starts_with("data:")) return;
        const std::string_view data = trimmed(line.substr(line.find(':') + 1));
        if (data == "[DONE]") return;
        const StreamEvent event = read_event(parse_json(data, "an event"));
        if (!event.error.empty()) fail("{}", target_.quote(event.error));
        has_events_ = true;
        has_ended_ = has_ended_ || event.ends_answer;
        output_.text += event.text;
        output_.reasoning += event.reasoning;
        for (const Call& piece : event.calls) {
            if (!piece.name.empty() || output_.calls.empty()) output_.calls.push_back({piece.name});
            output_.calls.back().arguments += piece.arguments;
        }
        if (event.tokens) reported_tokens_ = event.tokens;
        const bool has_output = !event.text.empty() || !event.reasoning.empty() || !event.calls.empty();
        if (has_output && outputs_++ == 0) first_token_ms_ = milliseconds_since(start_);
    }

    const Target& target_;
    Stopwatch::time_point start_ = Stopwatch::now();
    std::string partial_;
    Output output_;
    bool has_events_ = false;
    bool has_ended_ = false;
    std::optional<double> first_token_ms_;
    std::optional<uint64_t> reported_tokens_;
    uint64_t outputs_ = 0;  // events that had any, which stand for the tokens if the server reports none
};

/// Calls `run_client(number)` on so many threads. Fails if one does.
void run_clients(uint32_t clients, const std::function<void(size_t)>& run_client) {
    std::vector<std::future<void>> running(clients);
    for (size_t i = 0; i < clients; ++i) running[i] = std::async(std::launch::async, run_client, i);
    for (std::future<void>& client : running) client.get();
}

}  // namespace

Output ask(const Target& target, const WorkloadRequest& request) {
    const Route& route = *request.route;
    try {
        const std::string text =
            Connection(target).fetch(route.path, body_for(target, request, route.asks_for_logprobs));
        const Json reply = parse_json(text, "the reply");
        if (const std::string message = error_in(reply); !message.empty()) fail("{}", target.quote(message));
        Output output = route.read(reply);
        // llama-server lists the end token, without a spelling.
        if (!output.tokens.empty() && output.tokens.back().token.empty()) output.tokens.pop_back();
        return output;
    } catch (const Error& error) {
        return {.error = error.what()};
    }
}

Streamed stream(Connection& connection, const Target& target, const WorkloadRequest& request) {
    const Route& route = *request.route;
    const std::string body = body_for(target, request, route.asks_for_stream);
    if (!route.generates) {
        const Stopwatch::time_point start = Stopwatch::now();
        connection.fetch(route.path, body);
        const double total = milliseconds_since(start);
        return {.latency = {total, total, 0}};
    }
    StreamWatch watch(target);
    connection.exchange(route.path, body, [&watch](std::string_view piece) { watch.add(piece); });
    return std::move(watch).finish();
}

void ask_together(const Target& target, Requests requests, uint32_t clients,
                  const std::function<void(size_t index, Output)>& receive) {
    run_clients(clients, [&](size_t first) {
        for (size_t i = 0; i < requests.size(); ++i) {
            const size_t index = (first + i) % requests.size();
            receive(index, ask(target, *requests[index]));
        }
    });
}

double stream_together(const Target& target, Requests requests, uint32_t clients) {
    std::atomic<uint64_t> tokens = 0;
    const Stopwatch::time_point start = Stopwatch::now();
    run_clients(clients, [&](size_t first) {
        Connection connection(target);
        for (size_t i = 0; i < requests.size(); ++i) {
            const Streamed streamed = stream(connection, target, *requests[(first + i) % requests.size()]);
            tokens += std::max<uint64_t>(streamed.latency.tokens, 1);
        }
    });
    return static_cast<double>(tokens) * 1000 / milliseconds_since(start);
}

bool takes_likeliest(const WorkloadRequest& request, const Facts& facts) {
    const Json& body = request.body;
    const auto is_neutral = [&](std::initializer_list<const char*> keys, const char* setting, int neutral) {
        for (const char* key : keys) {
            if (const Json& value = json_member(body, key); !value.is_null()) return value == neutral;
        }
        return !facts.contains(setting) || facts.at(setting) == std::to_string(neutral);
    };
    return (!body.contains("temperature") || body["temperature"] == 0) && json_member(body, "logit_bias").empty() &&
           is_neutral({"repeat_penalty", "repetition_penalty"}, "setting.repeat-penalty", 1) &&
           is_neutral({"frequency_penalty"}, "setting.frequency-penalty", 0) &&
           is_neutral({"presence_penalty"}, "setting.presence-penalty", 0);
}

}  // namespace vkserve::promote
