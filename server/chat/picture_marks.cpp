#include "server/chat/picture_marks.h"

#include <algorithm>
#include <charconv>

namespace vkserve {
namespace {

constexpr char kMarkEdge = '\xFF';

}  // namespace

std::string picture_mark(size_t picture) { return kMarkEdge + std::to_string(picture) + kMarkEdge; }

void append_part(std::string& content, std::string_view part) {
    if (!content.ends_with(kMarkEdge) && !part.starts_with(kMarkEdge)) content += '\n';
    content += part;
}

std::vector<ContentPart> split_at_pictures(std::string_view content) {
    std::vector<ContentPart> parts;
    for (bool is_mark = false; !content.empty(); is_mark = !is_mark) {
        const std::string_view piece = content.substr(0, content.find(kMarkEdge));
        content.remove_prefix(std::min(piece.size() + 1, content.size()));
        if (is_mark) {
            size_t picture = 0;
            std::from_chars(piece.data(), piece.data() + piece.size(), picture);
            parts.push_back({.picture = picture});
        } else if (!piece.empty()) {
            parts.push_back({.text = piece});
        }
    }
    if (parts.empty()) parts.emplace_back();
    return parts;
}

}  // namespace vkserve
