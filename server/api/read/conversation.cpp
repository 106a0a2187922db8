#include "server/api/read/conversation.h"

#include <fmt/format.h>

#include <limits>

#include "engine/base/utf8.h"
#include "server/api/read/tools.h"
#include "server/api/read/unsupported.h"
#include "server/chat/picture_marks.h"

namespace vkserve::api {
namespace {

std::string read_role(const Field& field) {
    const std::string& role = field.string();
    if (role == "system" || role == "user" || role == "assistant" || role == "tool") return role;
    if (role == "developer") return "system";
    if (role == "function") field.refuse_feature("the older form of the role 'tool'");
    field.reject("must be system, developer, user, assistant or tool");
}

std::string read_part(const Field& part, PictureList& pictures) {
    const std::string type = part["type"].string();
    if (type == "image_url") return pictures.add_url_part(part);
    if (type != "text" && type != "refusal") part.refuse_feature(fmt::format("content of type '{}'", printable(type)));
    return part[type].string();
}

/// A string, or parts, whose texts are joined by line breaks as llama-server joins them.
std::string read_content(const Field& field, PictureList& pictures) {
    if (!field.json().is_array()) return field.string();
    std::string content;
    bool is_first = true;
    field.each_item([&](const Field& part) {
        if (std::exchange(is_first, false)) {
            content = read_part(part, pictures);
        } else {
            append_part(content, read_part(part, pictures));
        }
    });
    return content;
}

Json read_message(const Field& field, PictureList& pictures) {
    const std::string role = read_role(field["role"]);
    if (const Field call = field["function_call"]; !call.json().empty()) {
        call.refuse_feature("the older form of 'tool_calls'");
    }
    const Field content = field["content"];
    const bool may_be_empty = role == "assistant" || role == "tool";
    Json message{{"role", role}, {"content", content || !may_be_empty ? read_content(content, pictures) : ""}};
    if (const Field text = field["reasoning"]; text.json().is_string()) message["reasoning_content"] = text.string();
    for (const char* key : {"name", "reasoning_content", "tool_call_id"}) {
        if (const Field text = field[key]) message[key] = text.string();
    }
    if (const Field calls = field["tool_calls"]; !calls.json().empty()) {
        if (role != "assistant") calls.reject("belongs in an assistant's message");
        calls.each_item([&](const Field& call) { message["tool_calls"].push_back(read_tool_call(call)); });
    }
    return message;
}

/// `chat_template_kwargs` beats `reasoning_effort`, which beats the flags.
Json read_variables(const Field& body, const Backend& backend) {
    const Field given = body["chat_template_kwargs"];
    Json variables = given ? given.object() : Json::object();
    if (const Field effort = body["reasoning_effort"]) {
        variables.emplace("reasoning_effort", effort.string());
        if (effort.string() == "none") variables.emplace("enable_thinking", false);
    }
    for (const auto& [name, value] : backend.template_variables->items()) variables.emplace(name, Json(value));
    return variables;
}

ReasoningFormat read_reasoning_format(const Field& field) {
    const std::string& name = field.string();
    if (name == "auto" || name == "deepseek") return ReasoningFormat::kApart;
    if (name == "none") return ReasoningFormat::kInline;
    if (name == "deepseek-legacy") return ReasoningFormat::kBoth;
    field.reject("must be auto, deepseek, deepseek-legacy or none");
}

void read_reasoning(const Field& body, const ChatDefaults& defaults, TurnRules& rules) {
    const Field format = body["reasoning_format"];
    rules.reasoning_format = format ? read_reasoning_format(format) : defaults.reasoning_format;
    const Field budget = body["thinking_budget_tokens"];
    const int64_t tokens = budget ? budget.integer(-1, std::numeric_limits<int32_t>::max()) : -1;
    rules.reasoning_budget = tokens < 0 ? defaults.reasoning_budget : std::optional<uint32_t>(tokens);
}

}  // namespace

Conversation::Conversation(const Field& body, const Backend& backend, PictureList pictures)
    : pictures_(std::move(pictures)),
      variables_(read_variables(body, backend)),
      input_{.messages = &messages_, .variables = &variables_} {
    refuse_unsupported(body, {"tools", "tool_choice"});
    const Field messages = body["messages"];
    messages.each_item([this](const Field& message) { messages_.push_back(read_message(message, pictures_)); });
    if (messages_.empty()) messages.reject("must not be empty");
    input_.pictures = pictures_.all().size();
    read_continuation(body, backend.chat_defaults);
    input_.tools = read_tools(body, rules_);
    read_reasoning(body, backend.chat_defaults, rules_);
    read_format(body);
}

void Conversation::read_continuation(const Field& body, const ChatDefaults& defaults) {
    const Field continuation = body["continue_final_message"];
    const bool must_continue = continuation.boolean_or(false);
    if (must_continue && (messages_.back()["role"] != "assistant" || messages_.back().contains("tool_calls"))) {
        continuation.refuse_feature("continuing a message that is not the assistant's text");
    }
    input_.add_generation_prompt = body["add_generation_prompt"].boolean_or(true) || must_continue;
    input_.continue_final_message = continuation.boolean_or(defaults.prefills_assistant);
}

void Conversation::read_format(const Field& body) {
    format_ = read_output_format(body);
    rules_.answer_schema = format_.schema.get();
    rules_.grammar = format_.grammar;
    if (!rules_.grammar.empty() && (rules_.tool_choice == ToolChoice::kRequired || !rules_.allowed_tools.empty())) {
        body["tool_choice"].reject("cannot be enforced beside a grammar, which binds the whole output");
    }
}

}  // namespace vkserve::api
