#pragma once

// Messages as a template sees them, and where their pictures end up in its output.

#include <cstddef>
#include <string_view>
#include <vector>

#include "server/chat/chat_template.h"
#include "server/chat/jinja/value.h"

namespace vkserve {

/// The pictures that the messages' marks stand for, in the order of the marks.
std::vector<size_t> marked_pictures(const Json& messages);

/// A content becomes a list of typed parts where `habits` ask for that. Elsewhere a picture becomes `placeholder`,
/// which counts as the template's own text.
jinja::Value to_message_list(const Json& messages, const TemplateHabits& habits, std::string_view placeholder);

/// Pairs `pictures` with the placeholders that did not come from the request. Fails unless there is one for each.
std::vector<PlacedPicture> place_pictures(const std::vector<size_t>& pictures, const ChatPrompt& prompt,
                                          std::string_view placeholder);

}  // namespace vkserve
