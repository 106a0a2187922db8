// <|tool_calls_section_begin|><|tool_call_begin|>functions.weather:0<|tool_call_argument_begin|>{"city": "Oslo"}
// <|tool_call_end|><|tool_calls_section_end|>

#include "server/chat/formats/format.h"

namespace vkserve::chat {

Format kimi(Markers& markers) {
    const std::string section = markers.add("<|tool_calls_section_begin|>");
    const std::string head = markers.add("<|tool_call_begin|>") + "functions.";
    return {.name = "Kimi",
            .calls = {.triggers = {section},
                      .first = {section + head},
                      .next = {head},
                      .after_name = {":*" + markers.add("<|tool_call_argument_begin|>")},
                      .after_arguments = {markers.add("<|tool_call_end|>")},
                      .closing = {markers.add("<|tool_calls_section_end|>")}}};
}

}  // namespace vkserve::chat
