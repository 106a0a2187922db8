#include "server/http/gate.h"

#include <algorithm>

#include "engine/base/utf8.h"
#include "server/http/body.h"

namespace vkserve::http {

Gate::Gate(const ServerOptions& options, std::vector<Route> routes)
    : keys_(options.api_keys), limits_(options.limits), routes_(std::move(routes)) {}

const Route* Gate::route_of(std::string_view path) const {
    const auto found = std::ranges::find_if(routes_, [path](const Route& route) {
        const std::string_view pattern = route.path;
        return pattern.ends_with('*') ? path.starts_with(pattern.substr(0, pattern.size() - 1)) : path == pattern;
    });
    return found == routes_.end() ? nullptr : &*found;
}

std::optional<Problem> Gate::refusal(std::string_view method, std::string_view path, const Head& head) const {
    const Route* route = route_of(path);
    const auto opens = [this](const std::string& header) { return keys_.accept(header); };
    if (keys_.required() && (route == nullptr || route->needs_key) && std::ranges::none_of(head.keys, opens)) {
        return Problem{.status = 401, .message = "the API key is missing or wrong", .code = "invalid_api_key"};
    }
    if (route == nullptr) return Problem{404, fmt::format("there is no endpoint {}", printable(path))};
    const std::string_view wanted = route->method == Method::kPost ? "POST" : "GET";
    if (wanted != (method == "HEAD" ? "GET" : method)) {
        return Problem{405, fmt::format("{} takes only {}", printable(path), wanted)};
    }
    if (head.body_bytes > limits_.body_bytes) return body_too_large(limits_);
    if (route->method == Method::kPost && !head.content_encoding.empty() && head.content_encoding != "zstd") {
        return Problem{415, "the request body has a Content-Encoding other than zstd"};
    }
    return std::nullopt;
}

}  // namespace vkserve::http
