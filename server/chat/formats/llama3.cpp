// {"name": "weather", "parameters": {"city": "Oslo"}}, maybe after <|python_tag|>

#include "server/chat/formats/format.h"

namespace vkserve::chat {

Format llama3(Markers& markers) {
    const std::string tag = markers.add("<|python_tag|>");
    const std::string head = R"({"name": ")";
    const std::string typed_head = R"({"type": "function", "name": ")";
    // An answer may be JSON too, so only a tool's name tells a call from it.
    return {.name = "Llama 3",
            .calls = {.triggers = {tag, head + "@\",", typed_head, R"({"name":"@",)"},
                      .first = {head, typed_head, tag + head, tag + typed_head},
                      .next = {"; " + head, "; " + typed_head, "\n" + head},
                      .after_name = {R"(", "parameters": )"},
                      .after_arguments = {"}"}}};
}

}  // namespace vkserve::chat
