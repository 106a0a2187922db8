#include "server/promote/workload/pictures.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "engine/files/digest.h"
#include "engine/files/json_file.h"
#include "engine/images/decode.h"
#include "server/api/base64.h"

namespace vkserve::promote {
namespace {

void abridge_from(size_t start, std::string& text) {
    constexpr size_t kShownDigits = 12;
    const std::string_view data = std::string_view(text).substr(start);
    text =
        fmt::format("{}[{} characters, {}]", text.substr(0, start), data.size(), sha256(data).substr(0, kShownDigits));
}

void abridge_pictures(Json& value) {
    if (value.is_string()) {
        constexpr std::string_view kMarker = ";base64,";
        auto& text = value.get_ref<std::string&>();
        const size_t marker = text.starts_with("data:") ? text.find(kMarker) : std::string::npos;
        if (marker != std::string::npos) abridge_from(marker + kMarker.size(), text);
    } else if (json_member(value, "type") == "base64" && json_member(value, "data").is_string()) {  // Anthropic's
        abridge_from(0, value["data"].get_ref<std::string&>());
    } else if (value.is_structured()) {
        for (Json& member : value) abridge_pictures(member);
    }
}

}  // namespace

std::string picture_base64(std::string_view file) {
    images::measure(file);
    return api::to_base64(std::as_bytes(std::span(file)));
}

std::string picture_url(std::string_view file) {
    return fmt::format("data:image/{};base64,{}", file.starts_with("\x89PNG") ? "png" : "jpeg", picture_base64(file));
}

Json without_base64(Json body) {
    abridge_pictures(body);
    return body;
}

}  // namespace vkserve::promote
