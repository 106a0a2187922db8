// [TOOL_CALLS]weather[ARGS]{"city": "Oslo"}
// and in Nemo and older models: [TOOL_CALLS][{"name": "weather", "arguments": {"city": "Oslo"}, "id": "a1b2c3d4e"}]

#include "server/chat/formats/format.h"

namespace vkserve::chat {

Format mistral(Markers& markers) {
    const std::string opening = markers.add("[TOOL_CALLS]");
    const std::string arguments = markers.add("[ARGS]");
    return {.name = "Mistral",
            .calls = {.triggers = {opening},
                      .first = {opening},
                      .next = {opening},
                      .after_name = {arguments, markers.add("[CALL_ID]") + "*" + arguments},
                      .after_arguments = {""}}};
}

Format mistral_nemo(Markers& markers) {
    const std::string opening = markers.add("[TOOL_CALLS]");
    return {.name = "Mistral Nemo",
            .calls = {.triggers = {opening},
                      .first = {opening + R"( [{"name": ")"},
                      .next = {R"(, {"name": ")"},
                      .after_name = {R"(", "arguments": )"},
                      .after_arguments = {"}", R"(, "id": "*"})"},
                      .closing = {"]"}}};
}

}  // namespace vkserve::chat
