#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "server/http/connection.h"
#include "server/http/limits.h"

namespace vkserve::http {

/// Accepts connections and gives each a thread, since in a pool idle connections would starve busy ones.
class Acceptor {
public:
    /// A spare connection is past the limit, and has only kSpareTime.
    using Serve = std::function<void(Connection&, bool is_spare)>;

    /// Owns `socket`, which is bound. `serve` is called from many threads at once.
    Acceptor(int socket, const Limits& limits, Serve serve);
    Acceptor(const Acceptor&) = delete;
    Acceptor& operator=(const Acceptor&) = delete;
    ~Acceptor();

    /// Closes the socket, ends every wait for input, and returns whether all connections ended in time.
    bool stop(std::chrono::milliseconds patience);

private:
    void accept_until_stopped();
    void start_thread(int socket, const std::string& peer);
    void run(int socket, const std::string& peer, bool is_spare);

    int socket_;
    int stop_event_;
    Limits limits_;
    Serve serve_;

    std::mutex mutex_;
    std::condition_variable ended_;
    size_t served_ = 0;
    size_t spare_ = 0;
    std::thread accepting_;
};

/// The reply to a connection past the limit.
Problem too_many_connections();

/// Whether only this machine can reach a bound socket.
bool is_on_loopback(int socket);

}  // namespace vkserve::http
