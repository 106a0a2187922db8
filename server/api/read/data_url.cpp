#include "server/api/read/data_url.h"

#include <charconv>
#include <optional>
#include <string_view>
#include <utility>

#include "engine/base/strings.h"
#include "server/api/base64.h"

namespace vkserve::api {
namespace {

constexpr std::string_view kDataScheme = "data:";

/// A percent sign that starts no escape stays.
std::string without_percent_escapes(std::string_view text) {
    std::string bytes;
    bytes.reserve(text.size());
    for (size_t at = 0; at < text.size(); ++at) {
        auto byte = static_cast<unsigned char>(text[at]);
        if (byte == '%' && at + 2 < text.size()) {
            const char* digits = &text[at + 1];
            unsigned char escaped = 0;
            if (std::from_chars(digits, digits + 2, escaped, 16).ptr == digits + 2) {
                byte = escaped;
                at += 2;
            }
        }
        bytes += static_cast<char>(byte);
    }
    return bytes;
}

std::string decode_base64(std::string_view text, const Field& field) {
    std::optional<std::string> bytes =
        from_base64(text.find('%') == std::string_view::npos ? std::string(text) : without_percent_escapes(text));
    if (!bytes) field.reject("is not valid base64");
    return *std::move(bytes);
}

}  // namespace

std::string read_base64(const Field& field) { return decode_base64(field.string(), field); }

std::string read_data_url(const Field& field) {
    const std::string_view url = trimmed(field.string());
    if (ascii_lowercase(url.substr(0, kDataScheme.size())) != kDataScheme) refuse_reference(field);
    const size_t comma = url.find(',');
    if (comma == std::string_view::npos) field.reject("is a data: URL without a comma before its data");
    const std::string_view head = url.substr(0, comma);
    const std::string_view data = url.substr(comma + 1);
    const bool is_base64 = ascii_lowercase(trimmed(head.substr(head.find_last_of(":;") + 1))) == "base64";
    return is_base64 ? decode_base64(data, field) : without_percent_escapes(data);
}

void refuse_reference(const Field& field) {
    field.reject(
        "does not hold the image: the server fetches nothing and opens no file for a client, so send the image itself "
        "in base64, as a data: URL or a base64 source");
}

}  // namespace vkserve::api
