#include "engine/gpu/settings.h"

#include <cmath>
#include <cstdlib>
#include <limits>
#include <string_view>

#include "engine/base/error.h"
#include "engine/base/utf8.h"

namespace vkserve::gpu {

std::chrono::milliseconds wait_limit(const vk::Snapshot& device) {
    const char* given = std::getenv("VKSERVE_WAIT_LIMIT");
    if (given == nullptr || given[0] == '\0') {
        return std::chrono::minutes(device.kind == vk::DeviceKind::kSoftware ? 30 : 2);  // software takes minutes
    }
    char* end = nullptr;
    const double seconds = std::strtod(given, &end);
    const bool valid = *end == '\0' && seconds >= 0.001 && seconds <= 86400;
    if (!valid) fail("VKSERVE_WAIT_LIMIT takes 0.001 to 86400 seconds, not \"{}\"", printable(given));
    return std::chrono::round<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
}

double submission_aim_seconds() {
    const char* variable = std::getenv("VKSERVE_SUBMISSION_MS");
    if (variable == nullptr || *variable == '\0') return 0.1;
    char* end = nullptr;
    const double milliseconds = std::strtod(variable, &end);
    if (*end != '\0' || !std::isfinite(milliseconds) || milliseconds < 0) {
        fail("VKSERVE_SUBMISSION_MS is {:?}, but must be a number of milliseconds", std::string_view(variable));
    }
    return milliseconds == 0 ? std::numeric_limits<double>::infinity() : milliseconds / 1000;
}

bool validation_wanted() {
    const char* given = std::getenv("VKSERVE_VULKAN_VALIDATION");
    return given != nullptr && std::string_view(given) == "1";
}

}  // namespace vkserve::gpu
