// The flags that keep a GPU from overheating.

#include "server/cli/flags/readers.h"
#include "server/cli/flags/tables.h"

namespace vkserve::cli {

Flags governor_flags(Options& options) {
    thermal::Limits& limits = options.backend.load.thermal_limits;
    return {
        {"--gpu-duty", "VKSERVE_GPU_DUTY", "PERCENT", "Each GPU works at most this share of the time",
         [&limits](const std::string& text) { limits.duty = to_number<double>(text, 1, 100) / 100; }},
        {"--max-temp", "VKSERVE_MAX_TEMP", "C", "Lower that share to hold each GPU at this temperature",
         [&limits](const std::string& text) { limits.celsius = to_number<double>(text, 20, 150); }},
        {"--max-power", "VKSERVE_MAX_POWER", "W", "Lower that share to hold each GPU at this mean power",
         [&limits](const std::string& text) { limits.watts = to_number<double>(text, 0.1, 5000); }},
    };
}

}  // namespace vkserve::cli
