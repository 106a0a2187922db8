#pragma once

// Work that may crash or hang, done by a second run of this same program.

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace vkserve {

/// The parent's end. The child never outlives this object or its thread, and leaves no core file.
class Child {
public:
    /// Throws if no process can be started. `patience` bounds each wait for the child.
    explicit Child(std::chrono::milliseconds patience);
    Child(const Child&) = delete;
    Child& operator=(const Child&) = delete;
    ~Child();

    void send(std::string_view message) const;
    /// Nothing once the child has ended, or has been silent for too long.
    std::optional<std::string> receive();

    struct End {
        bool silent = false;  // it had to be killed
        int signal = 0;       // the one that ended it otherwise
    };
    End stop();

private:
    int socket_ = -1;
    int process_ = 0;
    bool silent_ = false;
};

/// The child's end.
namespace parent {

/// Whether a Child started this process. If so, it is now bound to its parent's life.
bool attach();
void send(std::string_view message);
std::optional<std::string> receive();

}  // namespace parent
}  // namespace vkserve
