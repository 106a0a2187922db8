// <|tool_call>call:weather{city:<|"|>Oslo<|"|>}<tool_call|>

#include "server/chat/formats/format.h"

namespace vkserve::chat {

Format gemma(Markers& markers) {
    const std::string opening = markers.add("<|tool_call>");
    // The model ends its calls with <|tool_response>, which ends generation.
    return {.name = "Gemma",
            .calls = {.triggers = {opening},
                      .first = {opening + "call:"},
                      .next = {opening + "call:"},
                      .after_name = {""},
                      .after_arguments = {markers.add("<tool_call|>")},
                      .closing = {"", markers.add("<|tool_response>")}},
            .arguments = bare_arguments(markers.add("<|\"|>")),
            .reasoning = {markers.add("<|channel>") + "thought", markers.add("<channel|>")},
            .calls_leave_no_room_for_content = true};
}

}  // namespace vkserve::chat
