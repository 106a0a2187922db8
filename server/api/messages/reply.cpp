// /v1/messages: an answer as one of Anthropic's messages, or as the events that build one up.

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "engine/base/strings.h"
#include "server/api/block_reply.h"
#include "server/api/json_text.h"
#include "server/api/messages/request.h"
#include "server/api/wire.h"

namespace vkserve::api {
namespace {

using Kind = Block::Kind;

/// Nothing checks it when it comes back, but some clients drop thinking that has none.
constexpr const char* kSignature = "vkserve";

bool is_json_object(const std::string& text) {
    try {
        return parse_json(text, "a call").is_object();
    } catch (const Error&) {
        return false;
    }
}

class MessageReply final : public BlockReply {
public:
    using BlockReply::BlockReply;

private:
    void begin() override {
        Json started = message(nullptr, nullptr);
        started["content"] = Json::array();
        started["usage"].update({{"output_tokens", 0}, {"output_tokens_details", nullptr}});
        send("message_start", {{"message", std::move(started)}});
    }

    void open(const Block& block) override {
        if (block.kind == Kind::kCall) call_id_ = random_id("toolu_");
        Json empty = block_json(block, "");
        if (block.kind == Kind::kCall) empty["input"] = Json::object();
        send("content_block_start", {{"index", content_.size()}, {"content_block", std::move(empty)}});
    }

    void grow(const Block& block, std::string_view text, std::span<const ScoredToken> /*scored*/) override {
        if (block.kind == Kind::kContent) send_delta("text_delta", "text", text);
        if (block.kind == Kind::kReasoning) send_delta("thinking_delta", "thinking", text);
        if (block.kind == Kind::kCall) send_delta("input_json_delta", "partial_json", text);
    }

    void close(const Block& block, bool /*cut_off*/) override {
        if (block.kind == Kind::kReasoning) send_delta("signature_delta", "signature", kSignature);
        send("content_block_stop", {{"index", content_.size()}});
        std::string whole = dump_json(block_json(block, kSignature));
        // The input goes out as the model wrote it, so that long numbers keep their digits. Half of one is none.
        if (block.kind == Kind::kCall)
            whole = with_member(whole, "input", is_json_object(block.text) ? block.text : "{}");
        content_.push_back(std::move(whole));
    }

    std::string end(const Delta& last) override {
        const Json reason = stop_reason(last);
        const Json sequence = last.stop_string.empty() ? Json() : Json(last.stop_string);
        send("message_delta", {{"delta", {{"stop_reason", reason}, {"stop_sequence", sequence}}}, {"usage", usage()}});
        send("message_stop", Json::object());
        return with_member(dump_json(message(reason, sequence)), "content",
                           fmt::format("[{}]", fmt::join(content_, ",")));
    }

    [[nodiscard]] const char* stop_reason(const Delta& last) const {
        if (last.finish == FinishReason::kLength) {
            const Usage used = answer().usage();
            const bool is_full =
                used.prompt_tokens + used.generated_tokens >= answer().backend().engine.limits().context;
            return is_full ? "model_context_window_exceeded" : "max_tokens";
        }
        if (!last.stop_string.empty()) return "stop_sequence";
        return call_id_.empty() ? "end_turn" : "tool_use";
    }

    /// All of a block but a call's input.
    [[nodiscard]] Json block_json(const Block& block, const char* signature) const {
        if (block.kind == Kind::kContent) return {{"type", "text"}, {"text", block.text}};
        if (block.kind == Kind::kCall) return {{"type", "tool_use"}, {"id", call_id_}, {"name", block.name}};
        return {{"type", "thinking"}, {"thinking", block.text}, {"signature", signature}};
    }

    /// All of the message but its content.
    [[nodiscard]] Json message(const Json& reason, const Json& sequence) const {
        return {{"id", id_},
                {"type", "message"},
                {"role", "assistant"},
                {"model", answer().backend().name},
                {"stop_reason", reason},
                {"stop_sequence", sequence},
                {"usage", usage()}};
    }

    /// The three counts of input add up to the prompt.
    [[nodiscard]] Json usage() const {
        const Usage used = answer().usage();
        return {{"input_tokens", used.prompt_tokens - used.cached_tokens},
                {"cache_creation_input_tokens", 0},
                {"cache_read_input_tokens", used.cached_tokens},
                {"output_tokens", used.generated_tokens},
                {"output_tokens_details", {{"thinking_tokens", answer().reasoning_tokens()}}}};
    }

    void send(std::string_view type, const Json& rest) { emit(type, dump_json(rest)); }

    void send_delta(const char* type, const char* key, std::string_view text) {
        if (!streamed()) return;
        send("content_block_delta", {{"index", content_.size()}, {"delta", {{"type", type}, {key, text}}}});
    }

    const std::string id_ = random_id("msg_");
    std::vector<std::string> content_;  // the closed blocks, as JSON text
    std::string call_id_;               // of the latest call
};

const char* error_type(int status) {
    switch (status) {
        case 401:
            return "authentication_error";
        case 404:
            return "not_found_error";
        case 413:
            return "request_too_large";
        case 429:
            return "rate_limit_error";
        case 503:
            return "overloaded_error";
        default:
            return status < 500 ? "invalid_request_error" : "api_error";
    }
}

}  // namespace

http::Response create_message(const Call& call) {
    return Reply::respond(std::make_shared<MessageReply>(call, messages::restate(call.body, *call.backend)),
                          call.request);
}

http::Response count_message_tokens(const Call& call) {
    return {dump_json({{"input_tokens", messages::restate(call.body, *call.backend).prompt_tokens(*call.backend)}})};
}

std::string write_messages_problem(const http::Problem& problem) {
    Json error{{"type", error_type(problem.status)}, {"message", problem.message}};
    for (const auto& [name, value] : problem.figures) error[name] = value;
    if (error.contains("n_prompt_tokens") && error.contains("n_ctx")) {
        // Claude Code reads these words and figures, and then compacts its conversation.
        error["message"] = fmt::format("prompt is too long: {} tokens > {} maximum",
                                       error["n_prompt_tokens"].get<uint64_t>(), error["n_ctx"].get<uint64_t>() - 1);
    }
    return dump_json({{"type", "error"}, {"error", std::move(error)}});
}

}  // namespace vkserve::api
