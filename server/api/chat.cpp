// /v1/chat/completions and /apply-template.

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "engine/base/utf8.h"
#include "server/api/endpoints.h"
#include "server/api/reply.h"
#include "server/api/unsupported.h"

namespace vkserve::api {
namespace {

std::string read_role(const Field& field) {
    const std::string& role = field.string();
    if (role == "system" || role == "user" || role == "assistant") return role;
    if (role == "developer") return "system";
    if (role == "tool" || role == "function") field.refuse_feature("tool calling");
    field.reject("must be system, developer, user or assistant");
}

/// A string, or text parts, which are joined by line breaks as llama-server joins them.
std::string read_content(const Field& field) {
    if (!field.json().is_array()) return field.string();
    std::string content;
    const char* separator = "";
    field.each_item([&](const Field& part) {
        const std::string type = part["type"].string();
        if (type != "text") part.refuse_feature(fmt::format("content of type '{}'", printable(type)));
        content.append(std::exchange(separator, "\n")).append(part["text"].string());
    });
    return content;
}

Json read_message(const Field& field) {
    const std::string role = read_role(field["role"]);
    for (const Field& calls : {field["tool_calls"], field["function_call"]}) {
        if (!calls.json().empty()) calls.refuse_feature("tool calling");
    }
    const Field content = field["content"];
    Json message{{"role", role}, {"content", content || role != "assistant" ? read_content(content) : ""}};
    for (const char* key : {"name", "reasoning_content"}) {
        if (const Field text = field[key]) message[key] = text.string();
    }
    return message;
}

/// The parts of a request that its template sees.
class Conversation {
public:
    explicit Conversation(const Field& body) {
        const Field messages = body["messages"];
        messages.each_item([this](const Field& message) { messages_.push_back(read_message(message)); });
        if (messages_.empty()) messages.reject("must not be empty");
        if (const Field variables = body["chat_template_kwargs"]) variables_ = variables.object();
        if (const Field effort = body["reasoning_effort"]) variables_.emplace("reasoning_effort", effort.string());

        const Field continuation = body["continue_final_message"];
        const bool must_continue = continuation.boolean_or(false);
        if (must_continue && messages_.back()["role"] != "assistant") {
            continuation.refuse_feature("continuing a message that is not the assistant's");
        }
        opens_turn_ = body["add_generation_prompt"].boolean_or(true) || must_continue;
        may_continue_ = continuation.boolean_or(true);
    }

    [[nodiscard]] ChatInput input() const {
        return {.messages = &messages_,
                .variables = &variables_,
                .add_generation_prompt = opens_turn_,
                .continue_final_message = may_continue_};
    }

private:
    Json messages_ = Json::array();
    Json variables_ = Json::object();
    bool opens_turn_ = true;
    bool may_continue_ = true;
};

void put_text(Json& choice, std::string text, bool streamed) {
    Json& message = choice[streamed ? "delta" : "message"] = Json::object();
    if (!streamed) message["role"] = "assistant";
    if (!streamed || !text.empty()) message["content"] = std::move(text);
}

Json token_json(const TokenLogprob& entry, const Tokenizer& tokenizer) {
    const std::string_view bytes = tokenizer.bytes(entry.token);
    return {{"id", entry.token}, {"token", bytes}, {"logprob", entry.logprob}, {"bytes", byte_array(bytes)}};
}

Json logprobs_json(std::span<const ScoredToken> tokens, size_t alternatives, const Tokenizer& tokenizer) {
    Json content = Json::array();
    for (const ScoredToken& token : tokens) {
        Json top = Json::array();
        for (const TokenLogprob& entry : most_likely(token.logprobs, alternatives)) {
            top.push_back(token_json(entry, tokenizer));
        }
        content.emplace_back(token_json(token.logprobs.chosen, tokenizer))["top_logprobs"] = std::move(top);
    }
    return {{"content", std::move(content)}};
}

ReplyFormat chat_format(const Field& body, const Tokenizer& tokenizer) {
    ReplyFormat format{
        .id_prefix = "chatcmpl-",
        .whole_object = "chat.completion",
        .chunk_object = "chat.completion.chunk",
        .put_text = put_text,
        .opening_choice =
            R"({"index":0,"delta":{"role":"assistant","content":""},"logprobs":null,"finish_reason":null})",
    };
    const Field top = body["top_logprobs"];
    const size_t count = top ? top.integer(0, kMaxTopLogprobs) : 0;
    if (body["logprobs"].boolean_or(false)) {
        format.logprobs = [count, &tokenizer](auto tokens) { return logprobs_json(tokens, count, tokenizer); };
    } else if (count > 0) {
        top.reject("needs 'logprobs' to be true");
    }
    return format;
}

}  // namespace

http::Response chat_completions(const Call& call) {
    refuse_unsupported(call.body);
    ReplyFormat format = chat_format(call.body, call.backend->tokenizer);
    return generate_reply(call, {call.backend->encode_chat(Conversation(call.body).input())}, std::move(format));
}

http::Response apply_template(const Call& call) {
    refuse_unsupported(call.body);
    return {dump_json({{"prompt", call.backend->chat_template.render(Conversation(call.body).input()).text}})};
}

}  // namespace vkserve::api
