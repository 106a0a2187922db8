#include "server/promote/workload/routes.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "engine/base/error.h"
#include "engine/base/strings.h"
#include "engine/base/utf8.h"
#include "engine/files/json_file.h"

namespace vkserve::promote {
namespace {

constexpr double kImpossible = -9999;  // OpenAI's log probability for minus infinity, which JSON lacks

/// Follows a path such as "choices/0/text", in which 0 is the only index. Null if that leads nowhere.
const Json& dig(const Json& from, std::string_view path) {
    const Json* at = &from;
    for (const std::string_view step : split_trimmed(path, '/')) {
        at = step == "0" && at->is_array() && !at->empty() ? &at->front() : &json_member(*at, step);
    }
    return *at;
}

std::string string_at(const Json& from, std::string_view path) {
    const Json& value = dig(from, path);
    return value.is_string() ? value.get<std::string>() : "";
}

const Json& needed(const Json& reply, std::string_view path) {
    const Json& value = dig(reply, path);
    if (value.is_null()) fail("the reply has no {}", path);
    return value;
}

std::string text_in(const Json& value) {
    if (!value.is_string() && !value.is_null()) fail("the reply's text is not a string");
    return string_at(value, "");
}

const Json& only_choice(const Json& reply) {
    if (dig(reply, "choices").size() > 1) fail("the reply has several choices, and only one can be recorded");
    return needed(reply, "choices/0");
}

double logprob_of(const Json& value) { return value.is_number() ? value.get<double>() : kImpossible; }

/// A token that is no whole character has only its bytes to tell it from others.
std::string token_of(const Json& entry) {
    std::string bytes;
    for (const Json& byte : dig(entry, "bytes")) bytes += byte.is_number_unsigned() ? byte.get<char>() : '?';
    if (bytes.empty()) return string_at(entry, "token");
    if (valid_utf8_prefix(bytes) == bytes.size()) return bytes;
    return fmt::format("bytes:\\x{:02x}", fmt::join(std::vector<unsigned char>(bytes.begin(), bytes.end()), "\\x"));
}

std::vector<DrawnToken> tokens_of(const Json& entries) {
    std::vector<DrawnToken> tokens;
    for (const Json& entry : entries) {
        DrawnToken& drawn = tokens.emplace_back(DrawnToken{token_of(entry), logprob_of(dig(entry, "logprob"))});
        for (const Json& other : dig(entry, "top_logprobs")) {
            drawn.top.push_back({token_of(other), logprob_of(dig(other, "logprob"))});
        }
    }
    return tokens;
}

/// OpenAI's older shape, with an array for each attribute.
std::vector<DrawnToken> tokens_of_columns(const Json& columns) {
    const auto item = [&columns](const char* column, size_t index) -> const Json& {
        const Json& list = dig(columns, column);
        return list.is_array() && index < list.size() ? list[index] : json_member(list, "");
    };
    std::vector<DrawnToken> tokens;
    for (size_t i = 0; item("tokens", i).is_string(); ++i) {
        if (item("token_logprobs", i).is_null()) continue;  // the first of an echoed prompt
        DrawnToken drawn{item("tokens", i).get<std::string>(), logprob_of(item("token_logprobs", i))};
        for (const auto& other : item("top_logprobs", i).items()) {
            drawn.top.push_back({other.key(), logprob_of(other.value())});
        }
        std::ranges::stable_sort(drawn.top, std::greater(), &Alternative::logprob);
        // The drawn token is listed even if it is not among the likeliest.
        if (drawn.top.size() > 1 && drawn.top.back().token == drawn.token) drawn.top.pop_back();
        tokens.push_back(std::move(drawn));
    }
    return tokens;
}

Output read_chat(const Json& reply) {
    const Json& choice = only_choice(reply);
    const Json& message = needed(choice, "message");
    Output output{.text = text_in(dig(message, "content")),
                  .reasoning = string_at(message, "reasoning_content"),
                  .finish = string_at(choice, "finish_reason"),
                  .tokens = tokens_of(dig(choice, "logprobs/content"))};
    if (output.reasoning.empty()) output.reasoning = string_at(message, "reasoning");
    for (const Json& call : dig(message, "tool_calls")) {
        output.calls.push_back(call_of(string_at(call, "function/name"), dig(call, "function/arguments")));
    }
    return output;
}

Output read_completion(const Json& reply) {
    const Json& choice = only_choice(reply);
    const Json& entries = dig(choice, "logprobs/content");  // llama-server has a chat's shape here
    return {.text = text_in(needed(choice, "text")),
            .finish = string_at(choice, "finish_reason"),
            .tokens = entries.is_null() ? tokens_of_columns(dig(choice, "logprobs")) : tokens_of(entries)};
}

Output read_native(const Json& reply) {
    return {.text = text_in(needed(reply, "content")),
            .finish = string_at(reply, "stop_type"),
            .tokens = tokens_of(dig(reply, "completion_probabilities"))};
}

Output read_response(const Json& reply) {
    Output output{.finish = string_at(reply, "status")};
    for (const Json& item : needed(reply, "output")) {
        const std::string type = string_at(item, "type");
        if (type == "function_call") output.calls.push_back(call_of(string_at(item, "name"), dig(item, "arguments")));
        if (type == "custom_tool_call") output.calls.push_back(call_of(string_at(item, "name"), dig(item, "input")));
        for (const Json& part : dig(item, "content")) {
            (type == "reasoning" ? output.reasoning : output.text) += string_at(part, "text");
        }
    }
    return output;
}

Output read_message(const Json& reply) {
    Output output{.finish = string_at(reply, "stop_reason")};
    for (const Json& block : needed(reply, "content")) {
        output.text += string_at(block, "text");
        output.reasoning += string_at(block, "thinking");
        if (string_at(block, "type") != "tool_use") continue;
        output.calls.push_back(call_of(string_at(block, "name"), dig(block, "input")));
    }
    return output;
}

Output read_embeddings(const Json& reply) {
    Output output;
    for (const Json& entry : needed(reply, "data")) {
        std::vector<double>& values = output.embeddings.emplace_back();
        for (const Json& value : needed(entry, "embedding")) {
            if (!value.is_number()) fail("an embedding is not a list of finite numbers");
            values.push_back(value.get<double>());
        }
        if (values.empty()) fail("an embedding is empty");
    }
    if (output.embeddings.empty()) fail("the reply has no embedding");
    return output;
}

constexpr std::string_view kStreamWithUsage = R"({"stream": true, "stream_options": {"include_usage": true}})";

constexpr Route kRoutes[] = {
    {"/v1/chat/completions", read_chat, R"({"logprobs": true, "top_logprobs": 5})", kStreamWithUsage},
    {"/v1/completions", read_completion, R"({"logprobs": 5})", kStreamWithUsage},
    {"/v1/responses", read_response},
    {"/v1/messages", read_message},
    {"/completion", read_native, R"({"n_probs": 5})"},
    {"/infill", read_native, R"({"n_probs": 5})"},
    {.path = "/v1/embeddings", .read = read_embeddings, .asks_for_stream = "{}", .generates = false},
};

}  // namespace

const Route& route_at(std::string_view path) {
    std::vector<std::string_view> paths;
    for (const Route& route : kRoutes) {
        if (route.path == path) return route;
        paths.push_back(route.path);
    }
    if (path.empty()) fail("a request without 'messages' or 'prompt' needs a 'path': {}", fmt::join(paths, ", "));
    fail("'path' is one of {}, not '{}'", fmt::join(paths, ", "), printable(path));
}

std::string usual_path(const Json& body) {
    if (body.contains("messages")) return "/v1/chat/completions";
    return body.contains("prompt") ? "/v1/completions" : "";
}

Call call_of(std::string name, const Json& arguments) {
    const std::string text = arguments.is_string() ? arguments.get<std::string>() : dump_json(arguments);
    try {
        return {std::move(name), nlohmann::json(parse_json(text.empty() ? "{}" : text, "the arguments")).dump()};
    } catch (const Error&) {
        return {std::move(name), text};
    }
}

StreamEvent read_event(const Json& event) {
    const std::string type = string_at(event, "type");
    const auto joined = [&event](std::initializer_list<const char*> paths) {
        std::string text;
        for (const char* path : paths) text += string_at(event, path);
        return text;
    };
    StreamEvent told{.text = joined({"choices/0/delta/content", "choices/0/text", "content", "delta/text"}),
                     .reasoning = joined({"choices/0/delta/reasoning_content", "delta/thinking"}),
                     .error = error_in(event)};
    if (told.reasoning.empty()) told.reasoning = string_at(event, "choices/0/delta/reasoning");
    for (const Json& call : dig(event, "choices/0/delta/tool_calls")) {
        told.calls.push_back({string_at(call, "function/name"), string_at(call, "function/arguments")});
    }
    Call piece{string_at(event, "content_block/name"), string_at(event, "delta/partial_json")};
    const std::string delta = string_at(event, "delta");
    if (type == "response.output_text.delta") told.text = delta;
    if (type.starts_with("response.reasoning")) told.reasoning = delta;
    if (type == "response.output_item.added") piece.name = string_at(event, "item/name");
    if (type == "response.function_call_arguments.delta" || type == "response.custom_tool_call_input.delta") {
        piece.arguments = delta;
    }
    if (piece != Call()) told.calls.push_back(std::move(piece));
    told.ends_answer = !string_at(event, "choices/0/finish_reason").empty() || dig(event, "stop") == true ||
                       type == "response.completed" || type == "response.incomplete" || type == "message_stop";
    for (const char* path :
         {"usage/completion_tokens", "usage/output_tokens", "response/usage/output_tokens", "tokens_predicted"}) {
        if (const Json& count = dig(event, path); count.is_number_unsigned()) told.tokens = count.get<uint64_t>();
    }
    return told;
}

std::string error_in(const Json& reply) {
    for (const char* path : {"error/message", "response/error/message", "error"}) {
        if (std::string message = string_at(reply, path); !message.empty()) return message;
    }
    return string_at(reply, "type") == "error" ? "an error: " + string_at(reply, "message") : "";
}

}  // namespace vkserve::promote
