#pragma once

#include <string_view>

namespace vkserve {

/// Such as "0.1.0".
std::string_view version();

/// That of the sources: 12 hex digits, with "-modified" if tracked files differed from it. "unknown" without git.
std::string_view commit();

}  // namespace vkserve
