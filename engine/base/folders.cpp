#include "engine/base/folders.h"

#include <algorithm>
#include <cstdlib>

#include "engine/base/error.h"

namespace vkserve {

std::filesystem::path cache_folder() {
    // The XDG specification says to ignore a relative path.
    if (const char* cache = std::getenv("XDG_CACHE_HOME"); cache != nullptr && cache[0] == '/') {
        return std::filesystem::path(cache) / "vkserve";
    }
    if (const char* home = std::getenv("HOME"); home != nullptr && home[0] != '\0') {
        return std::filesystem::path(home) / ".cache" / "vkserve";
    }
    fail("there is no cache folder: set XDG_CACHE_HOME or HOME");
}

std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder) {
    std::vector<std::filesystem::path> entries;
    std::error_code error;
    for (std::filesystem::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
        entries.push_back(at->path());
    }
    std::ranges::sort(entries);
    return entries;
}

}  // namespace vkserve
