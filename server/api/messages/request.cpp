#include "server/api/messages/request.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "engine/base/utf8.h"
#include "server/api/read/tools.h"

namespace vkserve::api::messages {
namespace {

constexpr Alias kAliases[] = {
    {"stop", "stop_sequences"},
    {"response_format.json_schema", "output_config.format"},
    {"response_format", "output_config.format"},
};

/// Whether a conversation has loaded (true) or withdrawn (false) a tool, by name.
using ToolChanges = std::map<std::string, bool>;

/// Claude Code starts its system prompt with such a line. It can differ with every request, which would defeat the
/// prefix cache.
std::string without_billing_header(const std::string& text) {
    if (!text.starts_with("x-anthropic-billing-header:")) return text;
    const size_t end = text.find('\n');
    return end == std::string::npos ? "" : text.substr(end + 1);
}

/// The trace of a tool that ran on Anthropic's servers. What came of it is in the text that follows.
bool is_hosted(const std::string& type) { return type.ends_with("_tool_use") || type.ends_with("_tool_result"); }

[[noreturn]] void refuse_block(const Field& block) {
    block.refuse_feature(fmt::format("a block of type '{}' in this place", printable(block["type"].string())));
}

std::string plain_text(const Field& block) {
    const std::string type = block["type"].string();
    if (type == "document") block.refuse_feature("document input");
    if (type != "text") refuse_block(block);
    return block["text"].string();
}

class History {
public:
    History(const Field& body, PictureList& pictures) : pictures_(pictures) {
        if (const Field system = body["system"]) {
            const auto text_of = [](const Field& block) { return without_billing_header(plain_text(block)); };
            const std::string text = without_billing_header(joined_text(system, text_of));
            if (!text.empty()) transcript_.add_text("system", text);
        }
        const Field messages = body["messages"];
        messages.each_item([this](const Field& message) { read_message(message); });
        if (!transcript_.has_turns()) messages.reject("must hold a message of the user or the assistant");
    }

    [[nodiscard]] Json messages() const { return transcript_.json(); }
    [[nodiscard]] const ToolChanges& tool_changes() const { return tool_changes_; }

private:
    void read_message(const Field& message) {
        std::string role = one_of(message["role"], {"user", "assistant", "system"});
        // Many templates would move a later system message to the top, and so change the whole prompt with each one.
        if (role == "system" && transcript_.has_turns()) role = "user";

        // The results of tools must follow their calls, so a message's text goes last.
        const Field content = message["content"];
        const std::string text = joined_text(content, [&](const Field& block) {
            return role == "assistant" ? read_assistant_block(block) : read_user_block(block);
        });
        if (!text.empty() || !content.json().is_array()) transcript_.add_text(role, text);
    }

    /// Returns its text, if it is text.
    std::string read_assistant_block(const Field& block) {
        const std::string type = block["type"].string();
        if (type == "thinking") {
            transcript_.add_reasoning(block["thinking"].string());
        } else if (type == "tool_use") {
            transcript_.add_call(block["id"].string(), block["name"].string(), dump_json(block["input"].object()));
        } else if (type != "redacted_thinking" && !is_hosted(type)) {
            return type == "image" ? pictures_.add_source_block(block) : plain_text(block);
        }
        return "";
    }

    std::string read_user_block(const Field& block) {
        if (block["type"].string() != "tool_result") return read_text(block);
        const Field content = block["content"];
        std::string text = content ? joined_text(content, [this](const Field& part) { return read_text(part); }) : "";
        if (block["is_error"].boolean_or(false)) text.insert(0, "Error: ");  // templates have no place for the flag
        transcript_.add_result(block["tool_use_id"].string(), std::move(text));
        return "";
    }

    std::string read_text(const Field& block) {
        const std::string type = block["type"].string();
        if (type == "image") return pictures_.add_source_block(block);
        if (type == "tool_reference") return change_tool(block["tool_name"].string(), true);
        if (type == "tool_addition" || type == "tool_removal") {
            return change_tool(block["tool"]["name"].string(), type == "tool_addition");
        }
        if (type != "search_result") return plain_text(block);
        return fmt::format("{} ({})\n{}", block["title"].string(), block["source"].string(),
                           joined_text(block["content"], plain_text));
    }

    std::string change_tool(const std::string& name, bool loaded) {
        tool_changes_[name] = loaded;
        return fmt::format("The tool {} is {} available.", name, loaded ? "now" : "no longer");
    }

    PictureList& pictures_;
    Transcript transcript_;
    ToolChanges tool_changes_;
};

/// The other tools have a dated type, and a definition that only Anthropic's models know.
bool is_function(const Field& tool) { return !tool["type"] || tool["type"].string() == "custom"; }

/// The functions that the model is to see. A deferred one waits until the client's own search has loaded it.
Json offered_tools(const Field& tools, const ToolChanges& changes) {
    bool defers = true;
    tools.each_item([&](const Field& tool) {
        if (!is_function(tool) && tool["type"].string().starts_with("tool_search")) defers = false;
    });

    Json offered = Json::array();
    std::set<std::string> names;
    tools.each_item([&](const Field& tool) {
        if (!is_function(tool)) return skip_hosted_tool(tool["type"].string());
        const Field name = tool["name"];
        if (!names.insert(read_tool_name(name)).second) name.reject("is the name of an earlier tool");
        const auto change = changes.find(name.string());
        if (change == changes.end() ? tool["defer_loading"].boolean_or(false) && defers : !change->second) return;
        const Field description = tool["description"];
        const Field schema = tool["input_schema"];
        offered.push_back(function_tool(name.string(), description ? description.string() : "",
                                        schema ? schema.object() : schema.json()));
    });
    return offered;
}

void restate_tools(const Field& body, ToolChanges changes, Json& chat) {
    const Field choice = body["tool_choice"];
    const std::string type = choice ? one_of(choice["type"], {"auto", "any", "tool", "none"}) : "auto";
    const std::string forced = type == "tool" ? choice["name"].string() : "";
    if (type == "tool") changes[forced] = true;
    Json tools = body["tools"] ? offered_tools(body["tools"], changes) : Json::array();

    const auto is_forced = [&](const Json& tool) { return tool["function"]["name"] == forced; };
    if (type == "tool" && std::none_of(tools.begin(), tools.end(), is_forced)) {
        choice["name"].reject("names none of the tools that the client runs; vkserve runs none itself");
    }
    if (type == "any" && tools.empty()) choice.reject("requires a call, but there is no tool that the client runs");
    if (tools.empty()) return;

    chat["tools"] = std::move(tools);
    chat["tool_choice"] = type == "tool" ? function_choice(forced) : Json(type == "any" ? "required" : type);
    if (choice["disable_parallel_tool_use"].boolean_or(false)) chat["parallel_tool_calls"] = false;
}

void restate_thinking(const Field& body, Json& chat) {
    if (const Field effort = body["output_config"]["effort"]) chat["reasoning_effort"] = effort.string();
    const Field thinking = body["thinking"];
    if (!thinking) return;
    const std::string type = one_of(thinking["type"], {"enabled", "disabled", "adaptive"});
    if (type == "adaptive") return;

    const Field variables = body["chat_template_kwargs"];
    (chat["chat_template_kwargs"] = variables ? variables.object() : Json::object())
        .emplace("enable_thinking", type == "enabled");
    if (const Field budget = thinking["budget_tokens"]; budget && type == "enabled") {
        chat["thinking_budget_tokens"] = budget.integer(0, std::numeric_limits<int32_t>::max());
    }
}

}  // namespace

Restated restate(const Field& body, const Backend& backend) {
    Json chat = passed_fields(body, {"messages", "system", "tools", "tool_choice", "thinking", "stop_sequences",
                                     "output_config", "output_format"});
    PictureList pictures(backend);
    const History history(body, pictures);
    chat["messages"] = history.messages();
    restate_tools(body, history.tool_changes(), chat);
    restate_thinking(body, chat);
    if (const Field stops = body["stop_sequences"]) chat["stop"] = stops.json();
    for (const Field& format : {body["output_format"], body["output_config"]["format"]}) {
        if (!format) continue;
        one_of(format["type"], {"json_schema"});
        set_format(schema_format(format["schema"]), format, chat);
    }
    return {std::move(chat), std::move(pictures), kAliases};
}

}  // namespace vkserve::api::messages
