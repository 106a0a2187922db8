#pragma once

// The kernel's thermal and hwmon files. They are only ever read.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/thermal/limits.h"

namespace vkserve::thermal {

/// What tells a GPU's sensors from the others.
struct Card {
    std::string name;         // "Vulkan0"
    std::string pci_address;  // "0000:03:00.0", or empty
    bool integrated = false;  // it is on the processor's chip, so that chip's sensors can stand in for its own
};

/// $VKSERVE_SYSFS, or /sys.
std::filesystem::path sysfs_root();

/// The sensors that one card's limits need.
class Sensors {
public:
    /// Fails if a limit has no sensor that can be read now.
    Sensors(const std::filesystem::path& root, const Card& card, const Limits& limits);

    [[nodiscard]] const std::vector<std::filesystem::path>& thermometers() const { return thermometers_; }
    /// Of power or of energy; empty without a limit.
    [[nodiscard]] const std::filesystem::path& meter() const { return meter_; }

    /// The temperature is the highest of all, and is absent if any fails. `now` is in seconds.
    Reading read(double now);
    /// The latest file that gave no plausible number.
    [[nodiscard]] const std::filesystem::path& failed() const { return failed_; }

private:
    struct Energy {
        double joules;
        double time;
    };

    std::optional<double> hottest();
    std::optional<double> plausible_watts(double now);
    std::optional<double> watts(double now);

    std::vector<std::filesystem::path> thermometers_;
    std::vector<std::filesystem::path> dormant_;  // the GPU's zones that were off at first; they count when they read
    std::filesystem::path meter_;
    std::optional<Energy> energy_;  // the meter's previous count
    std::filesystem::path failed_;
};

}  // namespace vkserve::thermal
