#pragma once

// Clients send OpenAI's shapes, and each template takes its own variant of them. These functions bridge the two.

#include <array>
#include <string_view>

#include "engine/base/json.h"

namespace vkserve {

inline constexpr std::array<std::string_view, 4> kKnownRoles{"system", "user", "assistant", "tool"};

/// What a template needs, where templates differ.
struct TemplateHabits {
    bool arguments_as_text = false;   // a tool call's arguments are JSON text, not an object
    bool calls_need_null = false;     // tool calls show only in a message whose content is null, not empty
    bool one_system_message = false;  // a system message that is not the first message is refused or lost
    bool tools_as_list = false;       // no tools must be an empty list, not null
    bool content_as_parts = false;    // a content shows only as a list of typed parts
    /// For each role: the template writes the placeholder for a part of the type "image".
    std::array<bool, kKnownRoles.size()> pictures_as_parts{};
};

/// Turns `developer` into `system`, drops null fields and empty lists of calls, and follows `habits`.
Json adapt_messages(const Json& messages, const TemplateHabits& habits);

/// Drops the null fields of each function. No tools at all become null as in transformers, if the template takes that.
Json adapt_tools(const Json* tools, const TemplateHabits& habits);

/// Fills in what OpenAI lets a client leave out and strict templates rely on: a tool's description and parameters, and
/// an object for arguments that were cut off. Returns whether it changed anything.
bool fill_gaps(Json& messages, Json& tools, const TemplateHabits& habits);

}  // namespace vkserve
