// <tool_call>
// {"name": "weather", "arguments": {"city": "Oslo"}}
// </tool_call>

#include "server/chat/formats/format.h"

namespace vkserve::chat {

Format hermes(Markers& markers) {
    const std::string opening = markers.add("<tool_call>");
    const std::string head = opening + "\n{\"name\": \"";
    return {.name = "Hermes",
            .calls = {.triggers = {opening},
                      .first = {head},
                      .next = {"\n" + head},
                      .after_name = {R"(", "arguments": )"},
                      .after_arguments = {"}\n" + markers.add("</tool_call>")}}};
}

/// The model sees these markers only in messages, where they are text in any vocabulary.
Format generic(Markers& /*markers*/) {
    Markers plain;
    Format format = hermes(plain);
    format.name = "generic";
    format.is_generic = true;
    return format;
}

}  // namespace vkserve::chat
