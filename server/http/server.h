#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/http/limits.h"
#include "server/http/record.h"
#include "server/http/route.h"

namespace vkserve::http {

struct ServerOptions {
    std::string host = "127.0.0.1";
    uint16_t port = 8080;               // 0: any free one
    std::vector<std::string> api_keys;  // if there are none, none is asked for
    Limits limits;
    std::function<void(const Record&)> on_reply;  // called from many threads at once, as each request ends
};

/// Answers HTTP requests on threads of its own, one for each connection.
class Server {
public:
    /// Is listening when it returns. Fails if the address cannot be had.
    Server(const ServerOptions& options, std::vector<Route> routes);
    Server(const Server&) = delete;
    Server& operator=(const Server&) = delete;
    ~Server();

    /// Such as "http://127.0.0.1:8080".
    [[nodiscard]] std::string url() const;

    /// Those that have reached their route, and whose reply is not yet all sent.
    [[nodiscard]] size_t requests_under_way() const;

    /// Stops listening and reading, and returns whether every connection ended in time. The destructor waits for the
    /// others: those whose route has not returned, or whose client does not read.
    bool stop(std::chrono::milliseconds patience);

private:
    class Protocol;

    std::unique_ptr<Protocol> protocol_;
};

}  // namespace vkserve::http
