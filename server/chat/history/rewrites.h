#pragma once

// Ways to restate a conversation for a template that would refuse it or lose a part of it. Each takes an array of
// objects with a string `role`; all but link_calls() take one that has been through link_calls().

#include <cstdint>
#include <string>

#include "engine/base/json.h"

namespace vkserve::chat {

/// Gives every message a `content`, every call an id, and every result the id and the name of its call. With
/// `short_ids`, ids are nine letters and digits.
void link_calls(Json& messages, bool short_ids);

/// Turns results that follow no call into the user's messages.
void adopt_stray_results(Json& messages);

/// Gives each call a message of its own, followed by its result.
void split_parallel_calls(Json& messages);

/// Moves what a message says beside its calls into its reasoning.
void move_content_into_reasoning(Json& messages);

/// Offers `reasoning_content` in that field as well. "content" makes it a block of the content.
void copy_reasoning(Json& messages, const std::string& field);

enum class Which : uint8_t { kFirst, kLast };

/// Moves all system messages to the start of a user's message.
void fold_system_messages(Json& messages, Which user);

/// Makes the user and the assistant take turns.
void alternate_roles(Json& messages);

/// Spells calls and results in the generic format, as messages of the assistant and the user.
void spell_out_calls(Json& messages);

/// Describes the tools, of which there is at least one, and the generic format, in the system message.
void describe_tools(Json& messages, const Json& tools);

// For the files that implement these.

/// Empty unless the message has a string under that key.
std::string text_of(const Json& message, const char* key = "content");

/// The two with `between` them, unless one is empty.
std::string joined(const std::string& first, const std::string& second, const char* between = "\n\n");

}  // namespace vkserve::chat
