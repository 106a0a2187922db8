#include "server/promote/render/markup.h"

#include <algorithm>

#include "engine/base/utf8.h"

namespace vkserve::promote {

std::string escape_markup(std::string_view text) {
    std::string escaped;
    while (!text.empty()) {
        const Utf8Character character = first_character(text);
        const std::string_view bytes = text.substr(0, std::max<size_t>(character.size, 1));
        text.remove_prefix(bytes.size());
        if (std::string_view("&<>\"'").find(bytes) != std::string_view::npos) {
            escaped += fmt::format("&#{};", static_cast<int>(bytes[0]));
        } else if (character.code == 0xFFFE || character.code == 0xFFFF) {  // XML has no way to hold these
            escaped += fmt::format("\\u{:x}", static_cast<uint32_t>(character.code));
        } else {
            escaped += bytes == "\n" || bytes == "\t" ? std::string(bytes) : printable(bytes);
        }
    }
    return escaped;
}

}  // namespace vkserve::promote
