#pragma once

#include <string_view>

namespace vkserve {

/// Sends lines such as "READY=1" to systemd, if $NOTIFY_SOCKET shows that it listens. A failure is only logged.
void notify_supervisor(std::string_view lines);

}  // namespace vkserve
