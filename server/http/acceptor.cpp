#include "server/http/acceptor.h"

#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <system_error>

#include "server/http/replies.h"

namespace vkserve::http {
namespace {

struct Address {
    sockaddr_storage storage{};
    socklen_t size = sizeof(storage);

    sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

    std::string host() {
        std::array<char, NI_MAXHOST> text{};
        getnameinfo(get(), size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
        return text.data();
    }
};

/// Raises the limit on open files, which is often 1024, and returns how many of the connections it allows.
size_t make_room_for(size_t connections) {
    constexpr size_t kOtherFiles = kSpareConnections + 128;  // the model's and the driver's too
    rlimit limit{};
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return connections;
    limit.rlim_cur = std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, connections + kOtherFiles));
    setrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_cur >= connections + kOtherFiles) return connections;
    const size_t allowed = limit.rlim_cur - std::min<size_t>(kOtherFiles, limit.rlim_cur / 2);
    if (allowed < connections) spdlog::warn("the limit on open files allows only {} connections", allowed);
    return std::min(allowed, connections);
}

/// Never waits. The reply fits the buffer of a new socket.
void turn_away(int socket) {
    const std::string reply = closing_reply(nullptr, too_many_connections(), request_id(""));
    send(socket, reply.data(), reply.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    shutdown(socket, SHUT_WR);
    recv(socket, nullptr, size_t{1} << 20, MSG_DONTWAIT | MSG_TRUNC);  // discards what has come
    close(socket);
}

}  // namespace

Acceptor::Acceptor(int socket, const Limits& limits, Serve serve)
    : socket_(socket), stop_event_(eventfd(0, EFD_CLOEXEC)), limits_(limits), serve_(std::move(serve)) {
    limits_.connections = make_room_for(limits.connections);
    if (stop_event_ < 0 || fcntl(socket_, F_SETFL, O_NONBLOCK) != 0 || listen(socket_, 4096) != 0) {
        fail("cannot listen: {}", std::generic_category().message(errno));
    }
    accepting_ = std::thread([this] { accept_until_stopped(); });
}

Acceptor::~Acceptor() {
    while (!stop(std::chrono::hours(1))) continue;
    close(stop_event_);
}

bool Acceptor::stop(std::chrono::milliseconds patience) {
    if (accepting_.joinable()) {
        eventfd_write(stop_event_, 1);
        accepting_.join();
        close(socket_);
    }
    std::unique_lock lock(mutex_);
    return ended_.wait_for(lock, patience, [this] { return served_ + spare_ == 0; });
}

void Acceptor::accept_until_stopped() {
    std::array<pollfd, 2> watched{{{socket_, POLLIN}, {stop_event_, POLLIN}}};
    while (poll(watched.data(), watched.size(), -1) < 0 || watched[1].revents == 0) {
        Address peer;
        const int socket = accept4(socket_, peer.get(), &peer.size, SOCK_CLOEXEC);
        if (socket >= 0) {
            start_thread(socket, peer.host());
        } else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
            std::this_thread::sleep_for(std::chrono::milliseconds(10));  // the connection stays in the backlog
        }
    }
}

void Acceptor::start_thread(int socket, const std::string& peer) {
    const std::scoped_lock lock(mutex_);
    const bool is_spare = served_ >= limits_.connections;
    if (is_spare && spare_ >= kSpareConnections) return turn_away(socket);
    try {
        std::thread([=, this] { run(socket, peer, is_spare); }).detach();
        ++(is_spare ? spare_ : served_);
    } catch (const std::system_error& error) {
        spdlog::warn("refused a connection: cannot start a thread: {}", error.what());
        turn_away(socket);
    }
}

void Acceptor::run(int socket, const std::string& peer, bool is_spare) {
    try {
        Connection connection(socket, stop_event_, peer, is_spare ? kSpareTime : limits_.timeout);
        serve_(connection, is_spare);
    } catch (const std::exception& error) {
        spdlog::error("dropped a connection: {}", error.what());
    }
    const std::scoped_lock lock(mutex_);
    --(is_spare ? spare_ : served_);
    ended_.notify_all();  // under the lock, as the acceptor may be destroyed once that is free
}

Problem too_many_connections() {
    return {.status = 503, .message = "the server has too many connections", .code = "too_many_connections"};
}

bool is_on_loopback(int socket) {
    Address own;
    getsockname(socket, own.get(), &own.size);
    const std::string host = own.host();
    return host == "::1" || host.starts_with("127.") || host.starts_with("::ffff:127.");
}

}  // namespace vkserve::http
