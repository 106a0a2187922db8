#pragma once

#include <filesystem>
#include <vector>

namespace vkserve {

/// Where vkserve keeps what it can fetch or compute again: $XDG_CACHE_HOME/vkserve, or else ~/.cache/vkserve.
/// The folder may not exist yet. Fails if neither XDG_CACHE_HOME nor a home folder is known.
std::filesystem::path cache_folder();

/// Sorted. A folder that is missing or cannot be read has none.
std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder);

}  // namespace vkserve
