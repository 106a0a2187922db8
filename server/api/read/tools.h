#pragma once

#include <cstddef>

#include "server/api/field.h"
#include "server/chat/turn.h"

namespace vkserve::api {

inline constexpr size_t kMaxTools = 512;
inline constexpr size_t kMaxToolNameBytes = 128;

/// Checks the name that a tool is given.
const std::string& read_tool_name(const Field& field);

/// Checks `tools`, and reads `tool_choice` and `parallel_tool_calls` into `rules`. Returns the tools where they lie in
/// the body, or null.
const Json* read_tools(const Field& body, TurnRules& rules);

/// A call in an earlier message, as ChatInput has it.
Json read_tool_call(const Field& field);

}  // namespace vkserve::api
