#include "server/http/body.h"

#include <algorithm>

namespace vkserve::http {

bool Body::append(std::string_view bytes) {
    counted_ += bytes.size();
    const size_t all = all_bytes_ += bytes.size();
    if (counted_ > kSmallBodyBytes && all > std::max(limits_.all_bodies_bytes, limits_.body_bytes)) return false;
    text_.append(bytes);
    return true;
}

Problem body_too_large(const Limits& limits) {
    return {413, fmt::format("the request body is over the limit of {} MiB", limits.body_bytes >> 20)};
}

Problem no_memory_for_body() {
    return {.status = 503, .message = "the server is receiving too many large requests", .code = "too_many_uploads"};
}

}  // namespace vkserve::http
