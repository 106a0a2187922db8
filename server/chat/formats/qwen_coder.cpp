// <tool_call>
// <function=weather>
// <parameter=city>
// Oslo
// </parameter>
// </function>
// </tool_call>

#include "server/chat/formats/format.h"

namespace vkserve::chat {

Format qwen_coder(Markers& markers) {
    const std::string opening = markers.add("<tool_call>");
    const std::string head = opening + "\n<function=";
    // These models often leave out the outer opening tag.
    return {.name = "Qwen3-Coder",
            .calls = {.triggers = {opening, "<function="},
                      .first = {head, "<function="},
                      .next = {"\n" + head},
                      .after_name = {">\n"},
                      .after_arguments = {"</function>\n" + markers.add("</tool_call>")}},
            .arguments = tagged_arguments({.key_opening = "<parameter=",
                                           .key_closing = ">\n",
                                           .value_padding = "\n",
                                           .value_closing = "</parameter>"})};
}

}  // namespace vkserve::chat
