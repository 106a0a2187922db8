#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "server/http/route.h"

namespace vkserve::http {

inline constexpr size_t kMaxBodyBytes = size_t{16} << 20;
inline constexpr size_t kMaxConnections = 4096;             // further ones wait to be accepted
inline constexpr std::chrono::seconds kSocketTimeout{30};   // for each read and write, and between requests
inline constexpr std::chrono::seconds kCommentInterval{5};  // of silence in an event stream

struct ServerOptions {
    std::string host = "127.0.0.1";
    uint16_t port = 8080;  // 0: any free one
    std::string api_keys;  // comma-separated; empty: none is asked for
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

    /// Stops listening and returns whether every connection ended in time. One whose client is in the middle of
    /// sending, or does not read, cannot be interrupted, and the destructor waits for it.
    bool stop(std::chrono::milliseconds patience);

private:
    class Listener;

    std::unique_ptr<Listener> listener_;
};

}  // namespace vkserve::http
