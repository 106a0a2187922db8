// <tool_call>weather
// <arg_key>city</arg_key>
// <arg_value>Oslo</arg_value>
// </tool_call>

#include "server/chat/formats/format.h"

namespace vkserve::chat {

Format glm(Markers& markers) {
    const std::string opening = markers.add("<tool_call>");
    return {.name = "GLM",
            .calls = {.triggers = {opening},
                      .first = {opening},
                      .next = {"\n" + opening},
                      .after_name = {"\n"},
                      .after_arguments = {markers.add("</tool_call>")}},
            .arguments = tagged_arguments({.key_opening = markers.add("<arg_key>"),
                                           .key_closing = markers.add("</arg_key>"),
                                           .value_opening = {"\n" + markers.add("<arg_value>")},
                                           .value_closing = markers.add("</arg_value>")})};
}

}  // namespace vkserve::chat
