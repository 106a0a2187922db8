#include "engine/base/child.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <utility>
#include <vector>

#include "engine/base/error.h"

namespace vkserve {
namespace {

constexpr const char* kOwnProgram = "/proc/self/exe";
constexpr int kChildSocket = STDIN_FILENO;
constexpr uint32_t kLongestMessage = 1 << 26;

// A process that is stuck in a driver may not even die.
constexpr std::chrono::seconds kTimeToDie{5};

/// Calls recv() or send() until all is through. If that fails, errno is EAGAIN only after a time-out.
bool transfer(auto call, int socket, auto* data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        errno = 0;
        const ssize_t moved = call(socket, data + done, bytes - done, MSG_NOSIGNAL);
        if (moved <= 0 && errno != EINTR) return false;
        done += std::max<ssize_t>(moved, 0);
    }
    return true;
}

/// A failure shows at the next receive.
void send_on(int socket, std::string_view message) {
    const auto bytes = static_cast<uint32_t>(message.size());
    const std::string framed = std::string(reinterpret_cast<const char*>(&bytes), sizeof bytes).append(message);
    transfer(::send, socket, framed.data(), framed.size());
}

std::optional<std::string> receive_on(int socket) {
    uint32_t bytes = 0;
    if (!transfer(::recv, socket, reinterpret_cast<char*>(&bytes), sizeof bytes) || bytes > kLongestMessage) return {};
    std::string message(bytes, '\0');
    if (!transfer(::recv, socket, message.data(), bytes)) return {};
    return message;
}

/// Returns an errno, or 0.
int spawn(ChildRole role, std::vector<std::string> words, int socket, pid_t& process) {
    std::string mark = fmt::format("{}={}", role.variable, getpid());
    std::vector<char*> variables{mark.data()};
    for (char** variable = environ; *variable != nullptr; ++variable) variables.push_back(*variable);
    variables.push_back(nullptr);
    words.insert(words.begin(), role.name);
    std::vector<char*> arguments(words.size() + 1);
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });

    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, socket, kChildSocket);
    posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);  // ours is for results
    const int problem = posix_spawn(&process, kOwnProgram, &files, nullptr, arguments.data(), variables.data());
    posix_spawn_file_actions_destroy(&files);
    return problem;
}

}  // namespace

Child::Child(ChildRole role, std::vector<std::string> arguments, std::chrono::milliseconds patience) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) fail("{}", std::strerror(errno));
    socket_ = ends[0];
    const timeval limit{.tv_sec = patience.count() / 1000, .tv_usec = patience.count() % 1000 * 1000};
    for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) setsockopt(socket_, SOL_SOCKET, option, &limit, sizeof limit);
    const int problem = spawn(role, std::move(arguments), ends[1], process_);
    close(ends[1]);
    if (problem == 0) return;
    close(socket_);
    fail("{}", std::strerror(problem));
}

Child::~Child() {
    stop();
    close(socket_);
}

void Child::send(std::string_view message) const { send_on(socket_, message); }

std::optional<std::string> Child::receive() {
    std::optional<std::string> message = receive_on(socket_);
    silent_ = !message && errno == EAGAIN;
    return message;
}

// A process whose socket has closed is already ending, and the signal does not change how.
Child::End Child::stop() {
    const pid_t process = std::exchange(process_, 0);
    if (process == 0) return {};
    kill(process, SIGKILL);
    int status = 0;
    const auto deadline = std::chrono::steady_clock::now() + kTimeToDie;
    while (waitpid(process, &status, WNOHANG) == 0 && std::chrono::steady_clock::now() < deadline) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return {silent_, WIFSIGNALED(status) ? WTERMSIG(status) : 0};
}

namespace parent {

bool attach(ChildRole role) {
    const char* parent = std::getenv(role.variable);
    if (parent == nullptr) return false;
    prctl(PR_SET_NAME, role.name);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (std::to_string(getppid()) != parent) std::_Exit(EXIT_FAILURE);  // it died first
    fcntl(kChildSocket, F_SETFD, FD_CLOEXEC);
    // These come to a whole group of processes, and what they mean is for the parent to decide.
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) std::signal(number, SIG_IGN);
    // Linux pipes a core to a collector even at a limit of 0, but never at 1, which is too little for a file too.
    for (const rlim_t bytes : {1, 0}) {
        if (const rlimit core{bytes, bytes}; setrlimit(RLIMIT_CORE, &core) == 0) break;
    }
    return true;
}

void send(std::string_view message) { send_on(kChildSocket, message); }

std::optional<std::string> receive() { return receive_on(kChildSocket); }

}  // namespace parent
}  // namespace vkserve
