#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "server/http/error.h"

namespace vkserve::http {

/// A client's socket, on which every wait has an end. Waiting uses no processor time. For one thread.
class Connection {
public:
    /// Owns `socket`. Waiting for input ends once the descriptor `stop_event` is readable.
    Connection(int socket, int stop_event, std::string peer, std::chrono::milliseconds timeout);
    Connection(const Connection&) = delete;
    Connection& operator=(const Connection&) = delete;
    ~Connection();

    [[nodiscard]] int socket() const { return socket_; }
    [[nodiscard]] const std::string& peer() const { return peer_; }

    /// Waits for the first byte of a request, and starts the time for all of it. Returns false if none comes.
    bool await_request();

    /// What has been received and not yet read.
    [[nodiscard]] std::string_view unread() const { return std::string_view(input_).substr(position_); }

    /// Adds to unread(). Returns false if nothing more will come.
    bool receive();

    /// Takes a part out of unread().
    void discard(size_t offset, size_t size) { input_.erase(position_ + offset, size); }

    /// Returns how many bytes it put into `bytes`; 0 if nothing more will come.
    size_t read(std::span<char> bytes);

    /// The reply to a request for which receive() has failed; nothing if it has not.
    [[nodiscard]] const std::optional<Problem>& interruption() const { return interruption_; }

    /// Returns false, then and ever after, if the client has left or takes nothing for the whole timeout.
    bool write(std::string_view bytes);

    [[nodiscard]] bool client_is_there() const;

    /// Says that no more is sent, and discards input for a while. Closing a socket with unread input resets it, and a
    /// client that is still sending would then never see its reply.
    void linger();

private:
    using Clock = std::chrono::steady_clock;

    enum class Wait : uint8_t { kReady, kTimedOut, kStopped };

    [[nodiscard]] Wait wait_for(short events, Clock::time_point deadline) const;

    int socket_;
    int stop_event_;
    std::string peer_;
    std::chrono::milliseconds timeout_;
    Clock::time_point deadline_;  // for input
    std::string input_;
    size_t position_ = 0;  // in input_
    std::optional<Problem> interruption_;
    bool broken_ = false;
};

}  // namespace vkserve::http
