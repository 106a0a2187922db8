// Alone in its folder, as it is compiled again after every commit.

#include "server/version/version.h"

namespace vkserve {

std::string_view version() { return VKSERVE_VERSION; }

std::string_view commit() {
    return
#include "commit.inc"
        ;
}

}  // namespace vkserve
