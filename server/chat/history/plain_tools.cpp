// Tools for templates that have none. Calls are in the tags that most models have met in training. The other words were
// chosen with SmolLM2-135M, which copies placeholders, echoes a result in tags, and repeats a call unless it is asked
// for an answer.

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include "server/chat/history/rewrites.h"

namespace vkserve::chat {
namespace {

constexpr std::string_view kInstructions =
    "You can call these functions:\n<tools>\n{}</tools>\n\n"
    "If one of them helps with the request, begin your reply with <tool_call> and call it like this:\n{}";

constexpr std::string_view kAfterResults = "If that is enough, answer my question now in plain words.";

constexpr size_t kMaxExamples = 4;  // a small model calls only what it has seen called

Json function_of(const Json& tool) { return tool.contains("function") ? tool["function"] : tool; }

std::string spell_call(const Json& function, std::string_view arguments) {
    return fmt::format("<tool_call>\n{{\"name\": \"{}\", \"arguments\": {}}}\n</tool_call>", text_of(function, "name"),
                       arguments.empty() ? "{}" : arguments);
}

/// Arguments that are text stay as they are, so the model meets its own tokens again.
std::string spell_past_call(const Json& function) {
    const bool parsed = function.contains("arguments") && function["arguments"].is_structured();
    return spell_call(function, parsed ? dump_json(function["arguments"]) : text_of(function, "arguments"));
}

std::string spell_example(const Json& function) {
    std::string members;
    if (function.contains("parameters") && function["parameters"].contains("properties")) {
        for (const auto& [name, schema] : function["parameters"]["properties"].items()) {
            members += fmt::format("{}{}: ...", members.empty() ? "" : ", ", dump_json(name));
        }
    }
    return spell_call(function, "{" + members + "}");
}

}  // namespace

void spell_out_calls(Json& messages) {
    Json plain = Json::array();
    std::string results;
    const auto end_results = [&] {
        if (results.empty()) return;
        plain.push_back({{"role", "user"}, {"content", std::exchange(results, {}).append(kAfterResults)}});
    };
    for (Json& message : messages) {
        if (message["role"] == "tool") {
            const std::string name = text_of(message, "name");
            results += fmt::format("Result of {}: {}\n\n", name.empty() ? "a function" : name, text_of(message));
            continue;
        }
        end_results();
        if (message.contains("tool_calls")) {
            std::string content = text_of(message);
            for (const Json& call : message["tool_calls"]) {
                content.append(content.empty() ? "" : "\n").append(spell_past_call(function_of(call)));
            }
            message["content"] = std::move(content);
            message.erase("tool_calls");
        }
        plain.push_back(std::move(message));
    }
    end_results();
    messages = std::move(plain);
}

void describe_tools(Json& messages, const Json& tools) {
    std::string list;
    for (const Json& tool : tools) list += dump_json(function_of(tool)) + "\n";
    if (messages.empty() || messages[0]["role"] != "system") {
        messages.insert(messages.begin(), Json{{"role", "system"}});
    }
    std::string examples;
    for (size_t i = 0; i < std::min(tools.size(), kMaxExamples); ++i) {
        examples = joined(examples, spell_example(function_of(tools[i])), "\nor like this:\n");
    }
    messages[0]["content"] = joined(text_of(messages[0]), fmt::format(kInstructions, list, examples));
}

}  // namespace vkserve::chat
