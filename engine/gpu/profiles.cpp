#include "engine/gpu/profiles.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "engine/base/error.h"
#include "engine/gpu/devices.h"

namespace vkserve::gpu {
namespace {

/// The least that Vulkan 1.0 promises.
void lower_to_baseline(vk::Snapshot& device) {
    device.api_minor = 0;
    device.features = {.buffer_addresses = device.features.buffer_addresses};
    device.limits.threads = std::min(device.limits.threads, 128U);
    device.limits.shared_bytes = std::min(device.limits.shared_bytes, 16384U);
    for (uint32_t& groups : device.limits.groups) groups = std::min(groups, 65535U);
}

void remove_matrices(vk::Snapshot& device) { device.features.matrix_shapes.clear(); }

struct Profile {
    const char* name;
    void (*lower)(vk::Snapshot&);
};
constexpr std::array kProfiles{Profile{"baseline", lower_to_baseline}, Profile{"no-matrix", remove_matrices}};

}  // namespace

std::vector<std::string> profile_names() {
    std::vector<std::string> names(kProfiles.size());
    std::ranges::transform(kProfiles, names.begin(), &Profile::name);
    return names;
}

vk::Snapshot apply_profile(vk::Snapshot device, const std::string& profile) {
    if (profile.empty()) return device;
    const auto* found = std::ranges::find(kProfiles, profile, &Profile::name);
    if (found == kProfiles.end()) {
        fail("there is no device profile {:?}; there are {}", profile, fmt::join(profile_names(), ", "));
    }
    found->lower(device);
    return device;
}

}  // namespace vkserve::gpu
