#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace vkserve::promote {

/// A server to send requests to.
struct Target {
    std::string url;  // without /v1 or a final slash
    std::string key;  // may be empty
    std::string model;
    std::chrono::seconds timeout{};  // for each request

    /// The server's own words, fit for a report: short, and without the key, which some servers repeat.
    [[nodiscard]] std::string quote(std::string_view message) const;
};

/// HTTP requests to one server, from one thread. It follows no redirect and uses no proxy.
class Connection {
public:
    explicit Connection(const Target& target);

    /// A POST of JSON, or without a body a GET. `receive` gets the reply as it comes, if its status is 200. Any other
    /// status is an Error with the server's message, and so is a broken connection.
    void exchange(std::string_view path, std::string_view body, const std::function<void(std::string_view)>& receive);

    /// The same, for a whole reply.
    std::string fetch(std::string_view path, std::string_view body = {});

private:
    const Target& target_;
    std::unique_ptr<void, void (*)(void*)> curl_;
};

}  // namespace vkserve::promote
