#include "server/chat/template_messages.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "engine/base/error.h"
#include "server/chat/jinja/json_values.h"
#include "server/chat/picture_marks.h"

namespace vkserve {
namespace {

using jinja::Origin;
using jinja::Text;

/// None unless the content is a string.
std::vector<ContentPart> parts_of(const Json& message) {
    const auto content = message.find("content");
    if (content == message.end() || !content->is_string()) return {};
    return split_at_pictures(content->get_ref<const std::string&>());
}

jinja::Value typed_parts(const std::vector<ContentPart>& parts) {
    Json list = Json::array();
    for (const auto& [text, picture] : parts) {
        list.push_back(picture ? Json{{"type", "image"}} : Json{{"type", "text"}, {"text", text}});
    }
    return jinja::from_json(list, Origin::kRequest);
}

Text with_placeholders(const std::vector<ContentPart>& parts, std::string_view placeholder) {
    Text content;
    for (const auto& [text, picture] : parts) content += picture ? Text(placeholder) : Text(text, Origin::kRequest);
    return content;
}

}  // namespace

std::vector<size_t> marked_pictures(const Json& messages) {
    std::vector<size_t> pictures;
    for (const Json& message : messages) {
        for (const ContentPart& part : parts_of(message)) {
            if (part.picture) pictures.push_back(*part.picture);
        }
    }
    return pictures;
}

jinja::Value to_message_list(const Json& messages, const TemplateHabits& habits, std::string_view placeholder) {
    const jinja::Value list = jinja::from_json(messages, Origin::kRequest);
    auto source = messages.begin();
    for (const jinja::Value& message : jinja::iterate(list)) {
        jinja::Dict& members = message.dict();
        // These count as the template's own text, since some templates spell a control token as '<|' + role + '|>'.
        const auto* role = std::ranges::find(kKnownRoles, members.find(Text("role"))->text().view());
        const bool is_known = role != kKnownRoles.end();
        if (is_known) members.set(Text("role"), Text(*role));

        const std::vector<ContentPart> parts = parts_of(*source++);
        const bool has_picture = std::ranges::any_of(parts, [](const auto& part) { return part.picture.has_value(); });
        const bool takes_picture = is_known && habits.pictures_as_parts.at(role - kKnownRoles.begin());
        if ((habits.content_as_parts && !parts.empty()) || (has_picture && takes_picture)) {
            members.set(Text("content"), typed_parts(parts));
        } else if (has_picture) {
            members.set(Text("content"), with_placeholders(parts, placeholder));
        }
    }
    return list;
}

std::vector<PlacedPicture> place_pictures(const std::vector<size_t>& pictures, const ChatPrompt& prompt,
                                          std::string_view placeholder) {
    std::vector<PlacedPicture> placed;
    if (pictures.empty()) return placed;
    const auto search = [&](size_t begin, size_t end) {
        const std::string_view text = std::string_view(prompt.text).substr(0, end);
        for (size_t at = text.find(placeholder, begin); at != std::string_view::npos;
             at = text.find(placeholder, at + placeholder.size())) {
            placed.push_back({.placeholder = {at, at + placeholder.size()}});
        }
    };
    size_t own_begin = 0;
    for (const ByteRange range : prompt.from_request) {
        search(own_begin, range.begin);
        own_begin = range.end;
    }
    search(own_begin, prompt.text.size());
    if (placed.size() != pictures.size()) {
        fail("it writes {} for an image {} times, but the conversation has {}", placeholder, placed.size(),
             pictures.size());
    }
    for (size_t i = 0; i < placed.size(); ++i) placed[i].picture = pictures[i];
    return placed;
}

}  // namespace vkserve
