#include "server/api/responses/tools.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "engine/base/utf8.h"
#include "server/api/read/tools.h"
#include "server/api/restate.h"

namespace vkserve::api::responses {
namespace {

std::string text_or_empty(const Field& field) { return field ? field.string() : ""; }

std::string qualified(const std::string& group, const std::string& name) {
    return group.empty() || group.ends_with("__") ? group + name : group + "__" + name;
}

bool is_run_by_client(const std::string& type) { return type == "function" || type == "custom"; }

/// A custom tool's grammar is in Lark's notation or a regular expression. The model reads it, but is not held to it.
Json custom_parameters(const Field& format) {
    std::string description = "The tool's input, as plain text.";
    if (format && one_of(format["type"], {"text", "grammar"}) == "grammar") {
        description += fmt::format(" It must match this {} grammar:\n{}", one_of(format["syntax"], {"lark", "regex"}),
                                   format["definition"].string());
    }
    return {{"type", "object"},
            {"properties", {{kCustomInput, {{"type", "string"}, {"description", description}}}}},
            {"required", Json::array({kCustomInput})},
            {"additionalProperties", false}};
}

/// `preface` goes before the tool's description.
void add_tool(const Field& tool, const std::string& group, std::string preface, ToolNames& names, Json& tools) {
    const std::string type = tool["type"].string();
    if (!is_run_by_client(type)) return skip_hosted_tool(type);

    const Field name = tool["name"];
    const std::string function = qualified(group, read_tool_name(name));
    if (function.size() > kMaxToolNameBytes) {
        name.reject(fmt::format("is longer than {} bytes together with its namespace", kMaxToolNameBytes));
    }
    if (!names.emplace(function, ToolName{name.string(), group, type == "custom"}).second) {
        name.reject("is the name of an earlier tool");
    }
    if (!preface.empty()) preface += "\n\n";
    const std::string description = preface + text_or_empty(tool["description"]);
    if (type == "custom") {
        tools.push_back(function_tool(function, description, custom_parameters(tool["format"])));
    } else {
        const Field parameters = tool["parameters"];
        tools.push_back(function_tool(function, description, parameters ? parameters.object() : parameters.json()));
    }
}

Json chosen_function(const Field& choice, const ToolNames& names) {
    const std::string function = function_name(choice);
    if (!names.contains(function)) choice["name"].reject("names none of the request's tools");
    return function_choice(function);
}

/// `mode` is "auto", "none" or "required".
Json mode_among(size_t tools, const Field& choice, const std::string& mode) {
    if (tools > 0) return mode;
    if (mode == "required") choice.reject("requires a call, but there is no function or custom tool to call");
    return "none";
}

Json restate_choice(const Field& choice, const ToolNames& names) {
    if (!choice.json().is_object()) {
        return mode_among(names.size(), choice, one_of(choice, {"auto", "none", "required"}));
    }
    const std::string type = choice["type"].string();
    if (is_run_by_client(type)) return chosen_function(choice, names);
    if (type != "allowed_tools") choice.refuse_feature(fmt::format("a tool of type '{}'", printable(type)));

    Json allowed = Json::array();
    choice["tools"].each_item([&](const Field& tool) {
        if (is_run_by_client(tool["type"].string())) allowed.push_back(chosen_function(tool, names));
    });
    Json mode = mode_among(allowed.size(), choice, one_of(choice["mode"], {"auto", "required"}));
    if (allowed.empty()) return mode;
    return {{"type", "allowed_tools"}, {"allowed_tools", {{"mode", std::move(mode)}, {"tools", std::move(allowed)}}}};
}

}  // namespace

std::string function_name(const Field& item) {
    return qualified(text_or_empty(item["namespace"]), item["name"].string());
}

ToolNames restate_tools(const Field& body, Json& chat) {
    ToolNames names;
    Json tools = Json::array();
    if (const Field offered = body["tools"]) {
        offered.each_item([&](const Field& tool) {
            if (tool["type"].string() != "namespace") return add_tool(tool, "", "", names, tools);
            const std::string group = read_tool_name(tool["name"]);
            std::string preface = text_or_empty(tool["description"]);  // said once, by the first of its tools
            tool["tools"].each_item(
                [&](const Field& member) { add_tool(member, group, std::exchange(preface, {}), names, tools); });
        });
    }
    if (!tools.empty()) chat["tools"] = std::move(tools);
    if (const Field choice = body["tool_choice"]) chat["tool_choice"] = restate_choice(choice, names);
    return names;
}

}  // namespace vkserve::api::responses
