#include "engine/gpu/profiles.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <string_view>

#include "engine/base/error.h"
#include "engine/gpu/devices.h"

namespace vkserve::gpu {
namespace {

constexpr uint32_t kKiB = 1024;
constexpr uint64_t kGiB = uint64_t{1} << 30;
constexpr uint32_t kLeastGroups = 65535;  // that Vulkan promises along an axis

/// The most that a device keeps. No profile has cooperative matrices. docs/devices.md has the same table.
struct Profile {
    const char* name;
    uint32_t api_minor = UINT32_MAX;
    bool integer_dot = true;
    uint32_t threads = UINT32_MAX;
    uint32_t shared_bytes = UINT32_MAX;
    uint32_t groups = UINT32_MAX;
    uint64_t allocation_bytes = UINT64_MAX;
};

constexpr std::array kProfiles{
    Profile{"baseline", 0, false, 128, 16 * kKiB, kLeastGroups, kGiB},
    Profile{"no-matrix"},
    Profile{"adreno702", 0, false, 512, 16 * kKiB, kLeastGroups, 4 * kGiB},
    Profile{"adreno750", 3, true, 1024, 32 * kKiB, kLeastGroups, kGiB},
    Profile{"mali", 3, true, 1024, 32 * kKiB, kLeastGroups, kGiB},
    Profile{"pi5", 2, false, 256, 16 * kKiB, kLeastGroups, kGiB},
    Profile{"intel-igpu", 3, false, 1024, 32 * kKiB, kLeastGroups, kGiB},
};

template <typename T>
void lower(T& limit, uint64_t most) {
    limit = static_cast<T>(std::min<uint64_t>(limit, most));
}

void lower_to(const Profile& profile, vk::Snapshot& device) {
    lower(device.api_minor, profile.api_minor);
    lower(device.limits.threads, profile.threads);
    lower(device.limits.shared_bytes, profile.shared_bytes);
    lower(device.limits.allocation_bytes, profile.allocation_bytes);
    for (uint32_t& groups : device.limits.groups) lower(groups, profile.groups);

    vk::Features& features = device.features;
    if (device.api_minor < 3) features = {.buffer_addresses = features.buffer_addresses};
    features.integer_dot = features.integer_dot && profile.integer_dot;
    features.matrix_shapes.clear();
    features.half_sum_shapes.clear();
}

/// `setting` is NAME=NUMBER.
void lower_limit(std::string_view setting, vk::Limits& limits) {
    constexpr uint64_t kLeastAllocation = uint64_t{1} << 20;
    const size_t equals = std::min(setting.find('='), setting.size());
    const std::string_view name = setting.substr(0, equals);
    const std::string_view digits = setting.substr(std::min(equals + 1, setting.size()));
    uint64_t number = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), number).ptr;
    const bool whole = end == digits.data() + digits.size();
    if (whole && name == "groups" && number > 0) {
        for (uint32_t& groups : limits.groups) lower(groups, number);
    } else if (whole && name == "allocation" && number >= kLeastAllocation) {
        lower(limits.allocation_bytes, number);
    } else {
        fail("VKSERVE_DEVICE_LIMITS has {:?}, but takes groups=N (at least 1) and allocation=BYTES (at least {})",
             setting, kLeastAllocation);
    }
}

void lower_by_variable(vk::Limits& limits) {
    const char* variable = std::getenv("VKSERVE_DEVICE_LIMITS");
    for (std::string_view rest = variable != nullptr ? variable : ""; !rest.empty();) {
        const std::string_view setting = rest.substr(0, rest.find(','));
        lower_limit(setting, limits);
        rest.remove_prefix(std::min(setting.size() + 1, rest.size()));
    }
}

}  // namespace

std::vector<std::string> profile_names() {
    std::vector<std::string> names(kProfiles.size());
    std::ranges::transform(kProfiles, names.begin(), &Profile::name);
    return names;
}

vk::Snapshot apply_profile(vk::Snapshot device, const std::string& profile) {
    lower_by_variable(device.limits);
    if (profile.empty()) return device;
    const auto* found = std::ranges::find(kProfiles, profile, &Profile::name);
    if (found == kProfiles.end()) {
        fail("there is no device profile {:?}; there are {}", profile, fmt::join(profile_names(), ", "));
    }
    lower_to(*found, device);
    return device;
}

}  // namespace vkserve::gpu
