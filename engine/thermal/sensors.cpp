#include "engine/thermal/sensors.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <initializer_list>
#include <string_view>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/folders.h"
#include "engine/base/strings.h"
#include "engine/files/mapped_file.h"

namespace vkserve::thermal {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;
using Words = std::initializer_list<std::string_view>;
using ValueReader = std::optional<double> (*)(const fs::path&);

constexpr int kLastChannel = 9;
constexpr double kMostWatts = 10000;  // drivers give such values as 65,535 for a failed reading

std::optional<double> read_scaled(const fs::path& file, double per_unit) {
    int64_t number = 0;
    return std::ifstream(file) >> number ? std::optional(static_cast<double>(number) / per_unit) : std::nullopt;
}

/// Drivers give values such as -40 and -273 for a sensor that is off.
std::optional<double> read_celsius(const fs::path& file) {
    const std::optional<double> celsius = read_scaled(file, 1e3);
    return celsius && *celsius > -40 && *celsius < 200 ? celsius : std::nullopt;
}

/// Watts or joules.
std::optional<double> read_meter(const fs::path& file) {
    const std::optional<double> value = read_scaled(file, 1e6);
    return value && *value >= 0 ? value : std::nullopt;
}

/// In order. A folder that is missing or forbidden has none.
/// The entries of `folder` whose file `label` holds one of the words.
Paths labelled(const fs::path& folder, const char* label, Words words) {
    Paths entries = entries_of(folder);
    std::erase_if(entries, [&](const fs::path& entry) {
        std::string text;
        std::ifstream(entry / label) >> text;
        text = ascii_lowercase(text);
        return std::ranges::none_of(words, [&](auto word) { return text.find(word) != std::string::npos; });
    });
    return entries;
}

/// The first file that reads, by pattern and then by channel: the lowest is the chip's, and later ones its memory's.
fs::path first_channel(const Paths& monitors, Words patterns, ValueReader read) {
    for (const fs::path& monitor : monitors) {
        for (const std::string_view pattern : patterns) {
            for (int channel = 1; channel <= kLastChannel; ++channel) {
                fs::path file = monitor / fmt::format(fmt::runtime(pattern), channel);
                if (read(file)) return file;
            }
        }
    }
    return {};
}

fs::path card_folder(const fs::path& root, const Card& card) { return root / "bus/pci/devices" / card.pci_address; }

/// The card's hwmon folders.
Paths monitors_of(const fs::path& root, const Card& card) {
    Paths monitors = card.pci_address.empty() ? Paths{} : entries_of(card_folder(root, card) / "hwmon");
    if (!monitors.empty() || !card.integrated) return monitors;
    return labelled(root / "class/hwmon", "name", {"gpu_", "gpu-", "g3d", "mali"});  // not "amdgpu": another card
}

Paths zone_thermometers(const fs::path& root, Words types) {
    Paths files = labelled(root / "class/thermal", "type", types);
    for (fs::path& zone : files) zone /= "temp";
    return files;
}

/// A chip may have several zones for its GPU, of which hwmon would show only one.
Paths gpu_zones(const fs::path& root, const Card& card) {
    return card.integrated ? zone_thermometers(root, {"gpu", "g3d", "mali"}) : Paths{};
}

Paths readable(Paths thermometers) {
    std::erase_if(thermometers, [](const fs::path& file) { return !read_celsius(file); });
    return thermometers;
}

Paths find_thermometers(const fs::path& root, const Card& card) {
    Paths files = readable(gpu_zones(root, card));
    const fs::path own = first_channel(monitors_of(root, card), {"temp{}_input"}, read_celsius);
    if (!own.empty() && (files.empty() || !card.pci_address.empty())) return {own};
    if (!card.integrated) return {};
    // A plain "soc" is a battery's state of charge.
    if (files.empty()) files = readable(zone_thermometers(root, {"soc-", "soc_", "pkg", "package"}));
    if (files.empty()) files = readable(zone_thermometers(root, {"cpu"}));
    return files;
}

[[noreturn]] void fail_without_sensor(std::string_view flag, std::string_view kind, const fs::path& root,
                                      const Card& card) {
    std::string places = card.pci_address.empty() ? "" : printable_path(card_folder(root, card) / "hwmon");
    if (card.integrated) places += (places.empty() ? "" : " or ") + printable_path(root / "class");
    fail("{} needs a {} sensor for {}, but {}{}; --gpu-duty needs none", flag, kind, card.name,
         places.empty() ? "its driver gives no PCI address to find one by" : "none can be read under " + places,
         card.integrated ? "" : " (NVIDIA's own driver has none)");
}

}  // namespace

fs::path sysfs_root() {
    const char* given = std::getenv("VKSERVE_SYSFS");
    return given != nullptr && *given != '\0' ? given : "/sys";
}

Sensors::Sensors(const fs::path& root, const Card& card, const Limits& limits) {
    if (limits.celsius) {
        thermometers_ = find_thermometers(root, card);
        if (thermometers_.empty()) fail_without_sensor("--max-temp", "temperature", root, card);
        dormant_ = gpu_zones(root, card);
        std::erase_if(dormant_, read_celsius);
    }
    if (limits.watts) {
        meter_ =
            first_channel(monitors_of(root, card), {"power{}_average", "power{}_input", "energy{}_input"}, read_meter);
        if (meter_.empty()) fail_without_sensor("--max-power", "power", root, card);
    }
}

Reading Sensors::read(double now) { return {hottest(), meter_.empty() ? std::nullopt : plausible_watts(now)}; }

std::optional<double> Sensors::hottest() {
    std::optional<double> highest;
    for (const fs::path& file : thermometers_) {
        const std::optional<double> celsius = read_celsius(file);
        if (celsius.value_or(0) == 0) {  // which is where a dead sensor sticks
            failed_ = file;
            return std::nullopt;
        }
        highest = std::max(highest, celsius);
    }
    for (const fs::path& file : dormant_) highest = std::max(highest, read_celsius(file));
    return highest;
}

std::optional<double> Sensors::plausible_watts(double now) {
    const std::optional<double> value = watts(now);
    if (value && *value > 0 && *value < kMostWatts) return value;
    failed_ = meter_;
    return std::nullopt;
}

std::optional<double> Sensors::watts(double now) {
    const std::optional<double> value = read_meter(meter_);
    if (!value || !meter_.filename().string().starts_with("energy")) return value;
    const std::optional<Energy> before = std::exchange(energy_, Energy{*value, now});
    if (!before || *value < before->joules || now <= before->time) return std::nullopt;  // a counter can wrap
    return (*value - before->joules) / (now - before->time);
}

}  // namespace vkserve::thermal
