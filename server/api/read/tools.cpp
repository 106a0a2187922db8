#include "server/api/read/tools.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

#include "engine/base/utf8.h"
#include "server/api/read/output_format.h"

namespace vkserve::api {
namespace {

using Names = std::set<std::string>;

/// The function of a tool, of a call or of a choice.
Field function_of(const Field& field) {
    if (const Field type = field["type"]; type && type.string() != "function") {
        type.refuse_feature(fmt::format("a tool of type '{}'", printable(type.string())));
    }
    return field["function"];
}

Names check_tools(const Field& tools) {
    if (tools.json().size() > kMaxTools) tools.reject(fmt::format("has more than {} tools", kMaxTools));
    check_schema_size(tools);
    Names names;
    tools.each_item([&names](const Field& tool) {
        const Field function = function_of(tool);
        names.insert(read_tool_name(function["name"]));
        if (const Field description = function["description"]) std::ignore = description.string();
        if (const Field parameters = function["parameters"]) std::ignore = parameters.object();
    });
    return names;
}

std::string read_chosen_name(const Field& choice, const Names& names) {
    const Field name = function_of(choice)["name"];
    if (!names.contains(name.string()))
        name.reject(fmt::format("is '{}', which no tool has", printable(name.string())));
    return name.string();
}

ToolChoice read_mode(const Field& field) {
    const std::string& mode = field.string();
    if (mode == "auto") return ToolChoice::kAuto;
    if (mode == "none") return ToolChoice::kNone;
    if (mode == "required") return ToolChoice::kRequired;
    field.reject("must be auto, none or required");
}

void read_allowed_tools(const Field& field, const Names& names, TurnRules& rules) {
    rules.tool_choice = read_mode(field["mode"]);
    Names allowed;
    const Field tools = field["tools"];
    tools.each_item([&](const Field& tool) { allowed.insert(read_chosen_name(tool, names)); });
    rules.allowed_tools.assign(allowed.begin(), allowed.end());
    if (!allowed.empty()) return;
    if (rules.tool_choice == ToolChoice::kRequired) tools.reject("must not be empty if a call is required");
    rules.tool_choice = ToolChoice::kNone;
}

void read_choice(const Field& field, const Names& names, TurnRules& rules) {
    if (!field.json().is_object()) {
        rules.tool_choice = read_mode(field);
        if (rules.tool_choice == ToolChoice::kRequired && names.empty())
            field.reject("requires a call, but of no tools");
    } else if (field["type"].json() == "allowed_tools") {
        read_allowed_tools(field["allowed_tools"], names, rules);
    } else {
        rules.tool_choice = ToolChoice::kRequired;
        rules.allowed_tools = {read_chosen_name(field, names)};
        rules.parallel_calls = false;  // OpenAI calls a named function once
    }
}

}  // namespace

/// Models write a name without escapes, between quotes, in a tag or before a space.
const std::string& read_tool_name(const Field& field) {
    const std::string& name = field.string();
    if (name.empty() || name.size() > kMaxToolNameBytes) {
        field.reject(fmt::format("must have 1 to {} bytes", kMaxToolNameBytes));
    }
    const bool has_space = std::ranges::any_of(name, [](unsigned char byte) { return byte <= ' ' || byte == 0x7F; });
    if (has_space || name.find_first_of(R"("\<>{}[])") != std::string::npos) {
        field.reject(R"(may have no space, no control character and none of "\<>{}[])");
    }
    return name;
}

const Json* read_tools(const Field& body, TurnRules& rules) {
    const Field tools = body["tools"];
    const Names names = tools ? check_tools(tools) : Names();
    if (const Field choice = body["tool_choice"]) read_choice(choice, names, rules);
    rules.parallel_calls = body["parallel_tool_calls"].boolean_or(rules.parallel_calls);
    return names.empty() ? nullptr : &tools.json();
}

Json read_tool_call(const Field& field) {
    const Field function = function_of(field);
    Json call = Json::object();
    if (const Field id = field["id"]) call["id"] = id.string();
    call["type"] = "function";
    call["function"] = {{"name", function["name"].string()}, {"arguments", "{}"}};
    const Field arguments = function["arguments"];
    if (arguments.json().is_object() || (arguments && !arguments.string().empty())) {
        call["function"]["arguments"] = arguments.json();
    }
    return call;
}

}  // namespace vkserve::api
