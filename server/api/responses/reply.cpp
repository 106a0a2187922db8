// /v1/responses: an answer as a response object, or as the events that build one up.

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <ctime>

#include "engine/base/strings.h"
#include "server/api/block_reply.h"
#include "server/api/json_text.h"
#include "server/api/responses/request.h"
#include "server/api/wire.h"

namespace vkserve::api {
namespace {

using Kind = Block::Kind;

/// A response holds its logprobs until its end, streamed or not. Counted as tokens × (alternatives + 1).
constexpr size_t kMaxLogprobEntries = size_t{1} << 17;

/// Those of `scored` that spell `text`, without the tags and the reasoning around it. All of them if it is not found.
std::span<const ScoredToken> tokens_of(std::string_view text, std::span<const ScoredToken> scored,
                                       const Tokenizer& tokenizer) {
    std::string spelled;
    std::vector<size_t> ends;
    for (const ScoredToken& token : scored) {
        spelled += tokenizer.bytes(token.logprobs.chosen.token);
        ends.push_back(spelled.size());
    }
    const size_t start = spelled.rfind(text);
    if (start == std::string::npos) return scored;
    const auto first = std::ranges::upper_bound(ends, start);
    const auto last = std::ranges::lower_bound(ends, start + text.size());
    return scored.subspan(first - ends.begin(), last - first + 1);
}

/// Empty if the call was cut off.
std::string custom_input(const std::string& arguments) {
    try {
        const Json parsed = parse_json(arguments, "a call");
        return Field(parsed)[responses::kCustomInput].string();
    } catch (const Error&) {
        return "";
    }
}

class ResponseReply final : public BlockReply {
public:
    ResponseReply(const Call& call, const Restated& request, responses::ToolNames tools)
        : BlockReply(call, request), echo_(responses::echo(call.body, answer().settings())), tools_(std::move(tools)) {}

private:
    void begin() override {
        if (!streamed()) return;
        send_response("response.created", "in_progress");
        send_response("response.in_progress", "in_progress");
    }

    void open(const Block& block) override {
        Json& item = output_.emplace_back(new_item(block));
        send("response.output_item.added", {{"output_index", output_.size() - 1}, {"item", item}});
        if (block.kind != Kind::kCall) send_of_part("response.content_part.added", {{"part", part(block)}});
    }

    void grow(const Block& block, std::string_view text, std::span<const ScoredToken> scored) override {
        const Json logprobs = block.kind == Kind::kContent ? keep_logprobs(block, text, scored) : Json();
        if (!streamed()) return;
        if (block.kind == Kind::kContent) {
            send_of_part("response.output_text.delta", {{"delta", text}, {"logprobs", logprobs}});
        } else if (block.kind == Kind::kReasoning) {
            send_of_part("response.reasoning_text.delta", {{"delta", text}});
        } else if (output_.back().contains("arguments")) {
            send_of_item("response.function_call_arguments.delta", {{"delta", text}});
        }
    }

    void close(const Block& block, bool cut_off) override {
        Json& item = output_.back();
        if (block.kind != Kind::kCall) {
            close_part(block);
        } else if (item.contains("arguments")) {
            item["arguments"] = block.text;
            send_of_item("response.function_call_arguments.done", {{"name", item["name"]}, {"arguments", block.text}});
        } else {
            const std::string input = custom_input(block.text);
            item["input"] = input;
            send_of_item("response.custom_tool_call_input.delta", {{"delta", input}});
            send_of_item("response.custom_tool_call_input.done", {{"input", input}});
        }
        item["status"] = cut_off ? "incomplete" : "completed";
        send("response.output_item.done", {{"output_index", output_.size() - 1}, {"item", item}});
    }

    std::string end(const Delta& last) override {
        const bool is_whole = last.finish == FinishReason::kStop;
        const std::string status = is_whole ? "completed" : "incomplete";
        Json outcome{{"usage", usage()}};
        if (is_whole) outcome["completed_at"] = std::time(nullptr);
        if (!is_whole) outcome["incomplete_details"] = {{"reason", "max_output_tokens"}};
        if (!streamed()) return response(status, outcome);
        send_response("response." + status, status, outcome);
        return "";
    }

    bool report(const http::Problem& problem) override {
        if (!begun()) begin();
        const char* code = problem.status < 500 ? "invalid_prompt" : "server_error";
        // The documented event is flat, but the official clients raise an exception only for a member "error".
        Json event = parse_json(problem.json(), "an error");
        event.update({{"code", code}, {"message", problem.message}, {"param", event["error"]["param"]}});
        send("error", std::move(event));

        if (!output_.empty() && output_.back()["status"] == "in_progress") output_.erase(output_.size() - 1);
        send_response("response.failed", "failed", {{"error", {{"code", code}, {"message", problem.message}}}});
        return true;
    }

    [[nodiscard]] Json new_item(const Block& block) const {
        const auto item = [](const char* prefix, const char* type, const Json& rest) {
            Json whole{{"id", random_id(prefix)}, {"type", type}, {"status", "in_progress"}};
            whole.update(rest);
            return whole;
        };
        const Json none = Json::array();
        if (block.kind == Kind::kContent) return item("msg_", "message", {{"role", "assistant"}, {"content", none}});
        if (block.kind == Kind::kReasoning) return item("rs_", "reasoning", {{"summary", none}, {"content", none}});

        const auto known = tools_.find(block.name);
        const responses::ToolName tool = known == tools_.end() ? responses::ToolName{block.name} : known->second;
        Json call{{"call_id", random_id("call_")}, {"name", tool.name}, {tool.is_custom ? "input" : "arguments", ""}};
        if (!tool.group.empty()) call["namespace"] = tool.group;
        return tool.is_custom ? item("ctc_", "custom_tool_call", call) : item("fc_", "function_call", call);
    }

    /// The one entry in the "content" of a message or of reasoning.
    [[nodiscard]] Json part(const Block& block) const {
        if (block.kind == Kind::kReasoning) return {{"type", "reasoning_text"}, {"text", block.text}};
        return {{"type", "output_text"}, {"text", block.text}, {"annotations", Json::array()}, {"logprobs", logprobs_}};
    }

    void close_part(const Block& block) {
        if (block.kind == Kind::kContent) {
            send_of_part("response.output_text.done", {{"text", block.text}, {"logprobs", logprobs_}});
        } else {
            send_of_part("response.reasoning_text.done", {{"text", block.text}});
        }
        send_of_part("response.content_part.done", {{"part", output_.back()["content"].emplace_back(part(block))}});
        logprobs_.clear();
    }

    /// Adds those of `text` to the open message's, and returns them.
    Json keep_logprobs(const Block& block, std::string_view text, std::span<const ScoredToken> scored) {
        if (scored.empty()) return Json::array();
        const Tokenizer& tokenizer = answer().backend().tokenizer;
        if (block.text.size() == text.size()) scored = tokens_of(text, scored, tokenizer);
        const size_t alternatives = answer().settings().alternatives;
        scored_tokens_ += scored.size();
        if (const size_t most = kMaxLogprobEntries / (alternatives + 1); scored_tokens_ > most) {
            fail("with {} alternatives each, a response can hold the logprobs of at most {} tokens", alternatives,
                 most);
        }
        Json entries = parse_json(scored_array(scored, alternatives, tokenizer), "logprobs");
        logprobs_.insert(logprobs_.end(), entries.begin(), entries.end());
        return entries;
    }

    /// `outcome` has members that are null until the end.
    [[nodiscard]] std::string response(std::string_view status, const Json& outcome) const {
        Json whole{{"id", id_},
                   {"object", "response"},
                   {"created_at", created_at_},
                   {"completed_at", nullptr},
                   {"status", status},
                   {"error", nullptr},
                   {"incomplete_details", nullptr},
                   {"model", answer().backend().name},
                   {"output", output_},
                   {"usage", nullptr}};
        whole.update(outcome);
        return joined_objects(dump_json(whole), echo_);
    }

    [[nodiscard]] Json usage() const {
        const Usage used = answer().usage();
        return {{"input_tokens", used.prompt_tokens},
                {"input_tokens_details", {{"cached_tokens", used.cached_tokens}}},
                {"output_tokens", used.generated_tokens},
                {"output_tokens_details", {{"reasoning_tokens", answer().reasoning_tokens()}}},
                {"total_tokens", uint64_t{used.prompt_tokens} + used.generated_tokens}};
    }

    void send(std::string_view type, Json event) {
        if (!streamed()) return;
        event["sequence_number"] = sent_++;
        emit(type, dump_json(event));
    }

    void send_response(std::string_view type, std::string_view status, const Json& outcome = Json::object()) {
        emit(type, fmt::format(R"({{"sequence_number":{},"response":{}}})", sent_++, response(status, outcome)));
    }

    void send_of_item(std::string_view type, Json event) {
        event["item_id"] = output_.back()["id"];
        event["output_index"] = output_.size() - 1;
        send(type, std::move(event));
    }

    void send_of_part(std::string_view type, Json event) {
        event["content_index"] = 0;
        send_of_item(type, std::move(event));
    }

    const std::string echo_;
    const responses::ToolNames tools_;
    const std::string id_ = random_id("resp_");
    const int64_t created_at_ = std::time(nullptr);
    Json output_ = Json::array();    // the last item is the open one
    Json logprobs_ = Json::array();  // of the open message
    size_t scored_tokens_ = 0;       // of all messages
    uint64_t sent_ = 0;
};

}  // namespace

http::Response create_response(const Call& call) {
    responses::ToolNames tools;
    const Restated request = responses::restate(call.body, *call.backend, tools);
    return Reply::respond(std::make_shared<ResponseReply>(call, request, std::move(tools)), call.request);
}

http::Response count_response_tokens(const Call& call) {
    responses::ToolNames tools;
    const size_t tokens = responses::restate(call.body, *call.backend, tools).prompt_tokens(*call.backend);
    return {dump_json({{"object", "response.input_tokens"}, {"input_tokens", tokens}})};
}

}  // namespace vkserve::api
