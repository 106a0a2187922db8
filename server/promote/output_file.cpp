#include "server/promote/output_file.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>

#include "engine/base/error.h"
#include "engine/files/mapped_file.h"

namespace vkserve::promote {
namespace {

namespace fs = std::filesystem;

/// A link, a pipe or a device must stay what it is.
bool is_written_in_place(const fs::path& path) {
    std::error_code absent;
    const fs::file_status status = fs::symlink_status(path, absent);
    return fs::exists(status) && !fs::is_regular_file(status);
}

}  // namespace

bool names_standard_output(std::string_view path) { return path == "-" || path == "/dev/stdout"; }

void check_output_path(const fs::path& path, const std::vector<fs::path>& others) {
    std::error_code absent;
    if (fs::is_directory(path, absent)) fail("cannot write {}: it is a folder", printable_path(path));
    const auto resolved = [&absent](const fs::path& one) { return fs::weakly_canonical(fs::absolute(one), absent); };
    for (const fs::path& other : others) {
        if (other.empty() || (!fs::equivalent(path, other, absent) && (resolved(path) != resolved(other) || absent)))
            continue;
        fail("cannot write {}: it is an input, or another output", printable_path(path));
    }
    const fs::path needed = is_written_in_place(path) ? path : fs::absolute(path).parent_path() / ".";
    if (access(needed.c_str(), W_OK) != 0) fail("cannot write {}: {}", printable_path(path), std::strerror(errno));
}

void write_output_file(const fs::path& path, std::string_view text) {
    const fs::path draft = is_written_in_place(path) ? path : fs::path(fmt::format("{}.{}", path.string(), getpid()));
    std::ofstream file(draft, std::ios::binary);
    file << text;
    file.close();
    if (file && (draft == path || std::rename(draft.c_str(), path.c_str()) == 0)) return;
    const std::string cause = std::strerror(errno);
    if (draft != path) std::remove(draft.c_str());
    fail("cannot write {}: {}", printable_path(path), cause);
}

}  // namespace vkserve::promote
