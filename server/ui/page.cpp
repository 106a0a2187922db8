#include "server/ui/page.h"

#include <string>
#include <string_view>

namespace vkserve::ui {
namespace {

struct File {
    std::string_view name;
    std::string_view text;
};

/// Even if a model's words did become markup, the browser would run none of it and send nothing elsewhere.
constexpr const char* kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const char* media_type(std::string_view name) {
    if (name.ends_with(".html")) return "text/html; charset=utf-8";
    if (name.ends_with(".css")) return "text/css; charset=utf-8";
    if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
    return name.ends_with(".svg") ? "image/svg+xml" : "text/plain; charset=utf-8";
}

http::Route route_for(File file) {
    const auto send = [file](const http::Request& /*request*/) {
        return http::Response{
            .body = std::string(file.text),
            .type = media_type(file.name),
            .headers = {{"Content-Security-Policy", kPolicy},
                        {"Referrer-Policy", "no-referrer"},
                        {"Cache-Control", "no-cache"}},
        };
    };
    const std::string path = file.name == "index.html" ? "/" : "/ui/" + std::string(file.name);
    return {.method = http::Method::kGet, .path = path, .handle = send, .needs_key = false};
}

}  // namespace

std::vector<http::Route> page_routes() {
    const std::vector<File> files{
#include "page_files.inc"
    };
    std::vector<http::Route> routes;
    routes.reserve(files.size());
    for (const File& file : files) routes.push_back(route_for(file));
    return routes;
}

}  // namespace vkserve::ui
