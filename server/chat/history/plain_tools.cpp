// Tools for templates that have none, in the words and tags that most models have met in training.

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <utility>

#include "server/chat/history/rewrites.h"

namespace vkserve::chat {
namespace {

constexpr std::string_view kInstructions = R"(You can use these functions:
<tools>
{}</tools>

To use one, write its name and its arguments like this:
<tool_call>
{{"name": "the name", "arguments": {{"a parameter": "its value"}}}}
</tool_call>
Its result will come in <tool_response> tags. Use it to answer the user. If you need no function, just answer.)";

/// Arguments that are text stay as they are, so the model meets its own tokens again.
std::string spell_call(const Json& function) {
    const Json arguments = function.value("arguments", Json());
    std::string text = arguments.is_structured() ? dump_json(arguments) : text_of(function, "arguments");
    if (text.empty()) text = "{}";
    return fmt::format("<tool_call>\n{{\"name\": \"{}\", \"arguments\": {}}}\n</tool_call>", text_of(function, "name"),
                       text);
}

}  // namespace

void spell_out_calls(Json& messages) {
    Json plain = Json::array();
    bool after_result = false;
    for (Json& message : messages) {
        const bool is_result = message["role"] == "tool";
        if (is_result) {
            if (!after_result) plain.push_back({{"role", "user"}, {"content", ""}});
            plain.back()["content"].get_ref<std::string&>() +=
                fmt::format("{}<tool_response>\n{}\n</tool_response>", after_result ? "\n" : "", text_of(message));
        } else if (message.contains("tool_calls")) {
            std::string content = text_of(message);
            for (const Json& call : message["tool_calls"]) {
                content.append(content.empty() ? "" : "\n").append(spell_call(call.at("function")));
            }
            message["content"] = std::move(content);
            message.erase("tool_calls");
        }
        if (!is_result) plain.push_back(std::move(message));
        after_result = is_result;
    }
    messages = std::move(plain);
}

void describe_tools(Json& messages, const Json& tools) {
    std::string list;
    for (const Json& tool : tools) list += dump_json(tool.contains("function") ? tool["function"] : tool) + "\n";
    if (messages.empty() || messages[0]["role"] != "system") {
        messages.insert(messages.begin(), Json{{"role", "system"}});
    }
    messages[0]["content"] = joined(text_of(messages[0]), fmt::format(kInstructions, list));
}

}  // namespace vkserve::chat
