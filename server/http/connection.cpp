#include "server/http/connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "server/http/limits.h"

namespace vkserve::http {
namespace {

bool may_try_again() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Connection::Connection(int socket, int stop_event, std::string peer, std::chrono::milliseconds timeout)
    : socket_(socket), stop_event_(stop_event), peer_(std::move(peer)), timeout_(timeout) {
    const int yes = 1;
    setsockopt(socket_, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof(yes));
    // The system would otherwise hold megabytes for a client that does not read, and hide it from us that long.
    setsockopt(socket_, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &kMaxUnsentBytes, sizeof(kMaxUnsentBytes));
}

Connection::~Connection() {
    if (broken_) {  // or the system would keep what the client does not read
        const ::linger none{.l_onoff = 1, .l_linger = 0};
        setsockopt(socket_, SOL_SOCKET, SO_LINGER, &none, sizeof(none));
    }
    close(socket_);
}

bool Connection::await_request() {
    deadline_ = Clock::now() + timeout_;
    // Some clients end a body with a line break that they do not count.
    while (unread().find_first_not_of("\r\n") == std::string_view::npos) {
        position_ = input_.size();
        if (!receive()) return false;
    }
    position_ += unread().find_first_not_of("\r\n");
    deadline_ = Clock::now() + timeout_;
    return true;
}

bool Connection::receive() {
    input_.erase(0, std::exchange(position_, 0));
    std::array<char, 16384> bytes;
    while (true) {
        const Wait wait = wait_for(POLLIN, deadline_);
        if (wait == Wait::kStopped) {
            interruption_ = shutting_down();
            return false;
        }
        if (wait == Wait::kTimedOut) {
            const double seconds = std::chrono::duration<double>(timeout_).count();
            interruption_ = {408, fmt::format("the request did not arrive whole within {} s", seconds)};
            return false;
        }
        const ssize_t size = recv(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT);
        if (size > 0) {
            input_.append(bytes.data(), size);
            return true;
        }
        if (size == 0 || !may_try_again()) {
            interruption_ = {400, "the connection ended before the request did"};
            return false;
        }
    }
}

size_t Connection::read(std::span<char> bytes) {
    if (unread().empty() && !receive()) return 0;
    const size_t size = unread().copy(bytes.data(), bytes.size());
    position_ += size;
    return size;
}

bool Connection::write(std::string_view bytes) {
    while (!broken_ && !bytes.empty()) {
        const ssize_t size = send(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
        if (size >= 0) {
            bytes.remove_prefix(size);
        } else {
            broken_ = !may_try_again() || wait_for(POLLOUT, Clock::now() + timeout_) != Wait::kReady;
        }
    }
    return !broken_;
}

bool Connection::client_is_there() const {
    pollfd watched{.fd = socket_, .events = POLLRDHUP};
    return !broken_ && poll(&watched, 1, 0) <= 0;
}

void Connection::linger() {
    if (broken_) return;
    shutdown(socket_, SHUT_WR);
    deadline_ = Clock::now() + std::min(timeout_, kLingerTime);
    while (receive()) position_ = input_.size();
}

Connection::Wait Connection::wait_for(short events, Clock::time_point deadline) const {
    // Output goes on after a stop, as it may be a request's last error.
    std::array<pollfd, 2> watched{{{socket_, events}, {events == POLLIN ? stop_event_ : -1, POLLIN}}};
    while (true) {
        const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
        if (left <= 0) return Wait::kTimedOut;
        if (poll(watched.data(), watched.size(), static_cast<int>(left)) <= 0) continue;
        return watched[1].revents != 0 ? Wait::kStopped : Wait::kReady;
    }
}

}  // namespace vkserve::http
