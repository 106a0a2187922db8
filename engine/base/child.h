#pragma once

// Work that may crash or hang, done by a second run of this same program.

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace vkserve {

/// What a child is for.
struct ChildRole {
    const char* name;      // of its process
    const char* variable;  // marks it, with its parent's process id
};

/// The parent's end. The child never outlives this object or its thread, and leaves no core file.
class Child {
public:
    /// Throws if no process can be started. `patience` bounds each wait for the child.
    Child(ChildRole role, std::vector<std::string> arguments, std::chrono::milliseconds patience);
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

/// Whether a Child started this process in that role. If so, it is now bound to its parent's life.
bool attach(ChildRole role);
void send(std::string_view message);
std::optional<std::string> receive();

}  // namespace parent
}  // namespace vkserve
