#include "server/api/json_text.h"

#include <fmt/format.h>

#include <utility>

namespace vkserve::api {

std::string joined_objects(std::string first, std::string_view second) {
    if (first == "{}") return std::string(second);
    if (second == "{}") return first;
    first.back() = ',';
    first += second.substr(1);
    return first;
}

std::string with_member(std::string object, std::string_view key, std::string_view value) {
    return joined_objects(std::move(object), fmt::format(R"({{"{}":{}}})", key, value));
}

}  // namespace vkserve::api
