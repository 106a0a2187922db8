#pragma once

// A picture in a message is a mark in its text, and so stays in place while messages are joined and moved. A mark is
// not UTF-8, which all of a request's text is, so no client can spell one.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace vkserve {

/// `picture` is its place among the conversation's pictures.
std::string picture_mark(size_t picture);

/// Adds a text or a mark to a message's content. A line break comes between two texts, and nothing beside a picture.
void append_part(std::string& content, std::string_view part);

struct ContentPart {
    std::string_view text;
    std::optional<size_t> picture;  // if set, there is no text
};

/// There is at least one part, and a text is empty only if it is all there is.
std::vector<ContentPart> split_at_pictures(std::string_view content);

}  // namespace vkserve
