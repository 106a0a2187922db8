#include "server/chat/history/prompter.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "engine/base/error.h"
#include "server/chat/history/rewrites.h"
#include "server/chat/jinja/template.h"

namespace vkserve::chat {
namespace {

constexpr std::string_view kTools = R"([{"type": "function", "function": {
    "name": "probe", "description": "PROBE_TOOL",
    "parameters": {"type": "object", "properties": {"key": {"type": "string", "description": "?"}}}}}])";

constexpr std::string_view kSystem = R"({"role": "system", "content": "PROBE_SYSTEM"})";
constexpr std::string_view kUser = R"({"role": "user", "content": "PROBE_USER"})";
constexpr std::string_view kResult = R"({"role": "tool", "content": "PROBE_RESULT"})";

constexpr std::string_view kOneCall = R"(
    {"role": "assistant", "reasoning_content": "PROBE_REASONING", "tool_calls": [
        {"id": "call_number_1", "function": {"name": "probe", "arguments": {"key": "PROBE_1"}}}]},
    {"role": "tool", "content": "PROBE_RESULT"})";

constexpr std::string_view kTwoCalls = R"(
    {"role": "assistant", "tool_calls": [
        {"function": {"name": "probe", "arguments": {"key": "PROBE_1"}}},
        {"function": {"name": "probe", "arguments": {"key": "PROBE_2"}}}]},
    {"role": "tool", "content": "!"}, {"role": "tool", "content": "!"})";

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

std::string after_user(std::string_view messages) { return fmt::format("[{}, {}]", kUser, messages); }

}  // namespace

Prompter::Prompter(const ChatTemplate& chat_template) : template_(&chat_template) {
    if (!has(probe(fmt::format("[{}, {}]", kSystem, kUser), false), "PROBE_SYSTEM")) system_ = SystemRole::kLost;
    if (probe(after_user(kOneCall)).empty()) {
        short_ids_ = true;
        short_ids_ = !probe(after_user(kOneCall)).empty();
    }
}

std::string Prompter::sample_call() const {
    constexpr std::string_view kQuestion = "PROBE_USER";
    const std::string text = probe(after_user(kOneCall));
    if (!has(text, "PROBE_TOOL") || !has(text, kQuestion) || !has(text, "PROBE_RESULT")) return {};
    return text.substr(text.find(kQuestion) + kQuestion.size());
}

void Prompter::settle(const Format& format) {
    plain_tools_ = format.is_generic;
    content_joins_reasoning_ = format.calls_leave_no_room_for_content;
    stray_results_are_lost_ = !has(probe(after_user(kResult)), "PROBE_RESULT");
    one_call_a_message_ = !plain_tools_ && !has(probe(after_user(kTwoCalls)), "PROBE_2");
    if (system_ == SystemRole::kShown &&
        !has(probe(fmt::format("[{}, {}, {}]", kSystem, kUser, kOneCall)), "PROBE_SYSTEM")) {
        system_ = SystemRole::kShownIfUserIsLast;
    }
    for (const char* field : {"", "thinking", "reasoning", "thought", "content"}) {
        reasoning_field_ = field;
        const std::string text = probe(after_user(kOneCall));
        const bool blocks_are_printed = has(text, "'thinking'") || has(text, "\"thinking\"");
        if (has(text, "PROBE_REASONING") && !blocks_are_printed) return;
    }
    reasoning_field_.clear();
}

std::string Prompter::probe(std::string_view messages, bool with_tools) const {
    const Json parsed = parse_json(messages, "a probe");
    const Json tools = parse_json(kTools, "a probe");
    try {
        return render({.messages = &parsed, .tools = with_tools ? &tools : nullptr}, true).text;
    } catch (const Error&) {
        return {};
    }
}

ChatPrompt Prompter::render(const ChatInput& input, bool may_be_called) const {
    Json messages = *input.messages;
    ChatInput adapted = input;
    link_calls(messages, short_ids_);
    if (!messages.empty() && messages.back().contains("tool_calls")) adapted.continue_final_message = false;
    if (stray_results_are_lost_) adopt_stray_results(messages);
    if (content_joins_reasoning_) move_content_into_reasoning(messages);
    if (one_call_a_message_) split_parallel_calls(messages);
    if (plain_tools_) {
        spell_out_calls(messages);
        if (may_be_called && input.tools != nullptr && !input.tools->empty()) describe_tools(messages, *input.tools);
        adapted.tools = nullptr;
    }
    if (system_ == SystemRole::kLost) fold_system_messages(messages, Which::kFirst);
    if (system_ == SystemRole::kShownIfUserIsLast && !messages.empty() && messages.back()["role"] != "user") {
        fold_system_messages(messages, Which::kLast);
    }
    if (!reasoning_field_.empty()) copy_reasoning(messages, reasoning_field_);
    return render_or_repair(messages, adapted);
}

ChatPrompt Prompter::render_or_repair(Json& messages, ChatInput input) const {
    input.messages = &messages;
    try {
        return template_->render(input);
    } catch (const jinja::Exhausted&) {
        throw;  // each further try would cost as much
    } catch (const Error& first) {
        alternate_roles(messages);
        const Json tools = input.tools == nullptr ? Json() : renderable_tools(*input.tools);
        input.tools = &tools;
        try {
            return template_->render(input);
        } catch (const Error&) {
            throw first;
        }
    }
}

/// A tool whose schema trips the template has it in its description instead.
Json Prompter::renderable_tools(const Json& tools) const {
    const Json question = parse_json(fmt::format("[{}]", kUser), "a probe");
    Json renderable = tools;
    for (Json& tool : renderable) {
        if (!tool.contains("function") || !tool["function"].contains("parameters")) continue;
        try {
            const Json alone = Json::array({tool});
            static_cast<void>(template_->render({.messages = &question, .tools = &alone}));
        } catch (const jinja::Exhausted&) {
            throw;
        } catch (const Error&) {
            Json& function = tool["function"];
            const std::string schema = "The JSON Schema of its arguments: " + dump_json(function["parameters"]);
            function["description"] = joined(text_of(function, "description"), schema, " ");
            function.erase("parameters");
        }
    }
    return renderable;
}

}  // namespace vkserve::chat
