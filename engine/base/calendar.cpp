#include "engine/base/calendar.h"

#include <atomic>

namespace vkserve {
namespace {

constinit std::atomic<std::time_t> pinned_instant = 0;  // 0: none

}  // namespace

std::tm prompt_time() {
    std::tm parts{};
    if (const std::time_t pinned = pinned_instant; pinned != 0) return *gmtime_r(&pinned, &parts);
    const std::time_t now = std::time(nullptr);
    return *localtime_r(&now, &parts);
}

void pin_prompt_time(std::time_t instant) { pinned_instant = instant; }

}  // namespace vkserve
