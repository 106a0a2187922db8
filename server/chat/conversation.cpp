#include "server/chat/conversation.h"

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

#include "engine/base/error.h"

namespace vkserve {
namespace {

/// Null unless `parent` is an object with that key.
Json* member(Json& parent, const char* key) {
    const auto found = parent.find(key);
    return found == parent.end() ? nullptr : &*found;
}

/// The objects under the key "function", in a list of tools or of tool calls.
std::vector<Json*> functions_in(Json* list) {
    std::vector<Json*> functions;
    if (list == nullptr || !list->is_array()) return functions;
    for (Json& item : *list) {
        Json* function = member(item, "function");
        if (function != nullptr && function->is_object()) functions.push_back(function);
    }
    return functions;
}

void drop_nulls(Json& object) {
    Json::object_t kept;
    for (auto& [key, value] : object.get_ref<Json::object_t&>()) {
        if (!value.is_null()) kept.Container::emplace_back(key, std::move(value));  // no search: the keys are distinct
    }
    object = std::move(kept);
}

/// Text that is not a JSON object, such as a call that was cut off, stays as it is.
Json parse_arguments(const std::string& text) {
    if (text.empty()) return Json::object();
    try {
        Json parsed = parse_json(text, "a tool call's arguments");
        return parsed.is_object() ? parsed : Json(text);
    } catch (const Error&) {
        return text;
    }
}

void adapt_message(Json& message, const TemplateHabits& habits) {
    if (!message.is_object() || !message["role"].is_string()) fail("each message must be an object with a role");
    if (message["role"] == "developer") message["role"] = "system";
    if (message["content"].is_null()) message["content"] = "";
    drop_nulls(message);
    Json* calls = member(message, "tool_calls");
    if (calls == nullptr) return;
    if (calls->empty()) {
        message.erase("tool_calls");
        return;
    }
    for (Json* function : functions_in(calls)) {
        Json& arguments = (*function)["arguments"];
        if (arguments.is_null()) arguments = Json::object();
        if (habits.arguments_as_text && !arguments.is_string()) arguments = dump_json(arguments);
        if (!habits.arguments_as_text && arguments.is_string())
            arguments = parse_arguments(arguments.get<std::string>());
    }
    if (habits.calls_need_null && message["content"] == Json("")) message["content"] = nullptr;
}

/// Joins all system messages into one, which goes first.
Json merge_system_messages(Json messages) {
    Json system;
    Json others = Json::array();
    for (Json& message : messages) {
        if (message["role"] != "system" || !message["content"].is_string()) {
            others.push_back(std::move(message));
        } else if (system.is_null()) {
            system = std::move(message);
        } else {
            system["content"].get_ref<std::string&>() += "\n\n" + message["content"].get<std::string>();
        }
    }
    if (!system.is_null()) others.insert(others.begin(), std::move(system));
    return others;
}

}  // namespace

Json adapt_messages(const Json& messages, const TemplateHabits& habits) {
    if (!messages.is_array()) fail("the messages must be an array");
    Json adapted = messages;
    for (Json& message : adapted) adapt_message(message, habits);
    return habits.one_system_message ? merge_system_messages(std::move(adapted)) : std::move(adapted);
}

Json adapt_tools(const Json* tools, const TemplateHabits& habits) {
    if (tools == nullptr || tools->empty()) return habits.tools_as_list ? Json::array() : Json();
    Json adapted = *tools;
    for (Json* function : functions_in(&adapted)) drop_nulls(*function);
    return adapted;
}

bool fill_gaps(Json& messages, Json& tools, const TemplateHabits& habits) {
    bool changed = false;
    const auto fill = [&](Json& object, const char* key, Json value) {
        if (object.is_object() && object.emplace(key, std::move(value)).second) changed = true;
    };
    for (Json* function : functions_in(&tools)) {
        fill(*function, "description", "");
        fill(*function, "parameters", {{"type", "object"}});
        fill((*function)["parameters"], "properties", Json::object());
    }
    for (Json& message : messages) {
        for (Json* function : functions_in(member(message, "tool_calls"))) {
            Json& arguments = (*function)["arguments"];
            if (habits.arguments_as_text || arguments.is_object()) continue;
            arguments = Json::object({{"arguments", arguments}});
            changed = true;
        }
    }
    return changed;
}

}  // namespace vkserve
