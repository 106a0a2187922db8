#include "server/api/restate.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "engine/base/utf8.h"
#include "server/chat/picture_marks.h"
#include "server/http/error.h"

namespace vkserve::api {
namespace {

constexpr std::string_view kReplyFields[] = {"n", "n_cmpl", "logprobs", "top_logprobs"};

void add_paragraph(std::string& text, std::string_view paragraph) {
    if (!text.empty() && !paragraph.empty()) text += "\n\n";
    text += paragraph;
}

/// Whether `path` is that of the field `name`, or of a place inside it.
bool lies_in(std::string_view path, std::string_view name) {
    return path.starts_with(name) && (path == name || path[name.size()] == '.' || path[name.size()] == '[');
}

[[noreturn]] void throw_reworded(http::Problem problem, std::span<const Alias> aliases) {
    const auto alias = std::ranges::find_if(aliases, [&](Alias one) { return lies_in(problem.param, one.chat); });
    if (alias != aliases.end()) {
        if (problem.message.starts_with("'" + problem.param)) {
            problem.message.replace(1, alias->chat.size(), alias->client);
        }
        problem.param.replace(0, alias->chat.size(), alias->client);
    }
    throw http::ProblemError(std::move(problem));
}

}  // namespace

void Transcript::add_text(std::string_view role, std::string_view text) { add_paragraph(turn_of(role).text, text); }

void Transcript::add_reasoning(std::string_view text) {
    if (!text.empty()) add_paragraph(turn_of("assistant").reasoning, text);
}

void Transcript::add_call(const std::string& id, const std::string& name, std::string arguments) {
    turn_of("assistant").calls.push_back({id, name, std::move(arguments)});
}

void Transcript::add_result(const std::string& call_id, std::string text) {
    messages_.push_back({.role = "tool", .text = std::move(text), .call_id = call_id});
}

bool Transcript::has_turns() const {
    return messages_.size() > 1 || (!messages_.empty() && messages_.front().role != "system");
}

Json Transcript::json() const {
    Json messages = Json::array();
    for (const Message& message : messages_) {
        Json& entry = messages.emplace_back(Json{{"role", message.role}, {"content", message.text}});
        if (!message.reasoning.empty()) entry["reasoning_content"] = message.reasoning;
        for (const ToolCall& call : message.calls) {
            entry["tool_calls"].push_back({{"id", call.id},
                                           {"type", "function"},
                                           {"function", {{"name", call.name}, {"arguments", call.arguments}}}});
        }
        if (message.role == "tool") entry["tool_call_id"] = message.call_id;
    }
    return messages;
}

Transcript::Message& Transcript::turn_of(std::string_view role) {
    if (messages_.empty() || messages_.back().role != role) messages_.push_back({.role = std::string(role)});
    return messages_.back();
}

std::string joined_text(const Field& field, const std::function<std::string(const Field& item)>& text_of) {
    if (!field.json().is_array()) return field.string();
    std::string text;
    field.each_item([&](const Field& item) {
        const std::string piece = text_of(item);
        if (text.empty() || piece.empty()) {
            text += piece;
        } else {
            append_part(text, piece);
        }
    });
    return text;
}

const std::string& one_of(const Field& field, std::initializer_list<std::string_view> choices) {
    const std::string& value = field.string();
    if (std::ranges::count(choices, value) == 0)
        field.reject(fmt::format("must be one of {}", fmt::join(choices, ", ")));
    return value;
}

Json function_tool(const std::string& name, const std::string& description, const Json& parameters) {
    Json function{{"name", name}};
    if (!description.empty()) function["description"] = description;
    if (!parameters.is_null()) function["parameters"] = parameters;
    return {{"type", "function"}, {"function", std::move(function)}};
}

Json function_choice(const std::string& name) { return function_tool(name, "", nullptr); }

Json schema_format(const Field& schema) {
    return {{"type", "json_schema"}, {"json_schema", {{"name", "answer"}, {"schema", schema.object()}}}};
}

void set_format(Json format, const Field& source, Json& chat) {
    Json& current = chat["response_format"];
    if (!current.is_null() && current != format) source.reject("cannot be enforced beside another format");
    current = std::move(format);
}

void skip_hosted_tool(std::string_view type) { spdlog::debug("left out a tool of type '{}'", printable(type)); }

Json passed_fields(const Field& body, std::initializer_list<std::string_view> own) {
    Json::object_t passed;
    body.each_member([&](const std::string& key, const Field& field) {
        if (std::ranges::count(own, key) > 0 || std::ranges::count(kReplyFields, key) > 0) return;
        if (field) passed.Container::emplace_back(key, field.json());  // no search: the keys are distinct
    });
    return passed;
}

Answer Restated::answer(const Call& call) const {
    try {
        return {call, Field(chat), pictures};
    } catch (const http::ProblemError& error) {
        throw_reworded(error.problem(), aliases);
    }
}

size_t Restated::prompt_tokens(const Backend& backend) const {
    try {
        return count_prompt_tokens(backend, Field(chat), pictures);
    } catch (const http::ProblemError& error) {
        throw_reworded(error.problem(), aliases);
    }
}

}  // namespace vkserve::api
