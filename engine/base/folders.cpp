#include "engine/base/folders.h"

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

}  // namespace vkserve
