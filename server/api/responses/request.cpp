#include "server/api/responses/request.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/base/utf8.h"
#include "server/api/read/output_format.h"

namespace vkserve::api::responses {
namespace {

/// The traces of tools that ran on OpenAI's servers. What came of them is in the messages that follow.
constexpr std::string_view kHostedItems[] = {
    "web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call",
    "mcp_call",        "mcp_list_tools",   "tool_search_call",      "tool_search_output",
};

[[noreturn]] void refuse_stored(const Field& field) {
    field.refuse_feature("state that is stored on the server (send the whole conversation as 'input')");
}

void refuse_state(const Field& body) {
    for (const char* name : {"previous_response_id", "conversation", "prompt"}) {
        if (const Field field = body[name]) refuse_stored(field);
    }
    if (const Field field = body["background"]; field.boolean_or(false)) field.refuse_feature("a background response");
}

std::string part_text(const Field& part) {
    const std::string type = part["type"].string();
    if (type == "refusal") return part["refusal"].string();
    if (type != "text" && !type.ends_with("_text")) {
        part.refuse_feature(fmt::format("content of type '{}'", printable(type)));
    }
    return part["text"].string();
}

/// Our own items hold the reasoning itself. Those of OpenAI's models have a summary at most.
std::string reasoning_text(const Field& item) {
    for (const char* name : {"content", "summary"}) {
        const Field parts = item[name];
        if (std::string text = parts ? joined_text(parts, part_text) : ""; !text.empty()) return text;
    }
    return "";
}

std::string content_text(const Field& content, PictureList& pictures) {
    return joined_text(content, [&](const Field& part) {
        return part["type"].string() == "input_image" ? pictures.add_url_part(part) : part_text(part);
    });
}

void read_item(const Field& item, Transcript& transcript, PictureList& pictures) {
    if (!item["type"] && !item["role"] && item["id"]) refuse_stored(item);
    const std::string type = item["type"] ? item["type"].string() : "message";
    if (type == "message") {
        const std::string role = one_of(item["role"], {"system", "developer", "user", "assistant"});
        transcript.add_text(role == "developer" ? "system" : role, content_text(item["content"], pictures));
    } else if (type == "reasoning") {
        transcript.add_reasoning(reasoning_text(item));
    } else if (type == "function_call") {
        transcript.add_call(item["call_id"].string(), function_name(item), item["arguments"].string());
    } else if (type == "custom_tool_call") {
        const Json arguments{{kCustomInput, item["input"].string()}};
        transcript.add_call(item["call_id"].string(), function_name(item), dump_json(arguments));
    } else if (type == "function_call_output" || type == "custom_tool_call_output") {
        transcript.add_result(item["call_id"].string(), content_text(item["output"], pictures));
    } else if (type == "item_reference") {
        refuse_stored(item);
    } else if (std::ranges::count(kHostedItems, type) == 0) {
        item.refuse_feature(fmt::format("an item of type '{}'", printable(type)));
    }
}

void restate_input(const Field& body, Json& chat, PictureList& pictures) {
    Transcript transcript;
    if (const Field instructions = body["instructions"]; instructions && !instructions.string().empty()) {
        transcript.add_text("system", instructions.string());
    }
    const Field input = body["input"];
    if (input.json().is_array()) {
        bool ends_completed = false;
        input.each_item([&](const Field& item) {
            read_item(item, transcript, pictures);
            ends_completed = item["status"].json() == "completed";
        });
        if (ends_completed) chat.emplace("continue_final_message", false);
    } else {
        transcript.add_text("user", input.string());
    }
    chat["messages"] = transcript.json();
    if (chat["messages"].empty()) input.reject("must hold a message");
}

void restate_format(const Field& format, Json& chat) {
    if (!format) return;
    const std::string type = one_of(format["type"], {"text", "json_object", "json_schema"});
    if (type == "json_object") set_format({{"type", type}}, format, chat);
    if (type == "json_schema") set_format(schema_format(format["schema"]), format, chat);
}

void restate_logprobs(const Field& body, Json& chat) {
    const Field top = body["top_logprobs"];
    const size_t count = top ? top.integer(0, kMaxTopLogprobs) : 0;
    bool wanted = count > 0;
    if (const Field include = body["include"]) {
        include.each_item([&](const Field& name) { wanted |= name.string() == "message.output_text.logprobs"; });
    }
    chat["logprobs"] = wanted;
    chat["top_logprobs"] = count;
}

}  // namespace

Restated restate(const Field& body, const Backend& backend, ToolNames& tools) {
    refuse_state(body);
    for (const char* echoed : {"tools", "tool_choice", "text", "metadata"}) check_schema_size(body[echoed]);
    Json chat = passed_fields(body, {"input", "instructions", "tools", "tool_choice", "text", "reasoning"});
    PictureList pictures(backend);
    restate_input(body, chat, pictures);
    restate_format(body["text"]["format"], chat);
    tools = restate_tools(body, chat);
    restate_logprobs(body, chat);
    if (const Field effort = body["reasoning"]["effort"]) chat["reasoning_effort"] = effort.string();
    if (const Field limit = body["max_output_tokens"]) {
        chat["max_completion_tokens"] = limit.integer(-1, std::numeric_limits<int32_t>::max());
    }
    return {std::move(chat), std::move(pictures)};
}

std::string echo(const Field& body, const Settings& settings) {
    const auto given_or = [](const Field& field, const Json& otherwise) { return field ? field.json() : otherwise; };
    const auto decimal = [](float value) { return std::round(double{value} * 1e6) / 1e6; };
    return dump_json({
        {"instructions", body["instructions"].json()},
        {"max_output_tokens", body["max_output_tokens"].json()},
        {"temperature", decimal(settings.sampling.temperature)},
        {"top_p", decimal(settings.sampling.top_p)},
        {"top_logprobs", settings.alternatives},
        {"tools", given_or(body["tools"], Json::array())},
        {"tool_choice", given_or(body["tool_choice"], "auto")},
        {"parallel_tool_calls", body["parallel_tool_calls"].boolean_or(true)},
        {"text", {{"format", given_or(body["text"]["format"], {{"type", "text"}})}}},
        {"reasoning", {{"effort", body["reasoning"]["effort"].json()}, {"summary", nullptr}}},
        {"metadata", body["metadata"] ? body["metadata"].object() : Json::object()},
        {"previous_response_id", nullptr},
        {"background", false},
        {"store", false},
        {"truncation", "disabled"},
    });
}

}  // namespace vkserve::api::responses
