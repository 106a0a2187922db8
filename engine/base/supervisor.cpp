#include "engine/base/supervisor.h"

#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <system_error>

#include "engine/base/utf8.h"

namespace vkserve {
namespace {

/// Returns an errno, or 0.
int send_datagram(std::string_view path, std::string_view bytes) {
    sockaddr_un address{.sun_family = AF_UNIX};
    if (path.size() >= sizeof address.sun_path) return ENAMETOOLONG;
    path.copy(address.sun_path, path.size());
    if (path.starts_with('@')) address.sun_path[0] = '\0';  // an abstract address
    const auto length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size());

    const int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (sender < 0) return errno;
    const ssize_t sent =
        sendto(sender, bytes.data(), bytes.size(), MSG_NOSIGNAL, reinterpret_cast<const sockaddr*>(&address), length);
    const int problem = sent < 0 ? errno : 0;
    close(sender);
    return problem;
}

}  // namespace

void notify_supervisor(std::string_view lines) {
    const char* path = std::getenv("NOTIFY_SOCKET");
    if (path == nullptr || *path == '\0') return;
    if (const int problem = send_datagram(path, lines); problem != 0) {
        spdlog::warn("cannot notify the supervisor at {}: {}", printable(path),
                     std::generic_category().message(problem));
    }
}

}  // namespace vkserve
