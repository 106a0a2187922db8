#pragma once

#include <map>
#include <string>

#include "engine/base/json.h"
#include "server/api/field.h"

namespace vkserve::api::responses {

/// A tool as its client knows it.
struct ToolName {
    std::string name;
    std::string group;       // its namespace, or empty
    bool is_custom = false;  // it takes free text, which the model writes as a function's one argument
};

/// The tools by the names under which the model sees them as functions.
using ToolNames = std::map<std::string, ToolName>;

/// The key of a custom tool's one argument.
inline constexpr const char* kCustomInput = "input";

/// The function that stands for the "name" and "namespace" of a call, or of a choice of tool.
std::string function_name(const Field& item);

/// Sets a chat body's "tools" and "tool_choice". Tools that run on OpenAI's servers are left out, and refused only if
/// the choice forces them.
ToolNames restate_tools(const Field& body, Json& chat);

}  // namespace vkserve::api::responses
