#pragma once

// What the operating system shows of GPUs and their drivers, without asking Vulkan.

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace vkserve::gpu {

/// PCI vendor ids.
namespace vendors {
inline constexpr uint32_t kAmd = 0x1002;
inline constexpr uint32_t kNvidia = 0x10de;
inline constexpr uint32_t kIntel = 0x8086;
}  // namespace vendors

/// A file in /dev through which a driver reaches a GPU.
struct DeviceNode {
    std::string path;
    uint32_t vendor = 0;  // 0 if the GPU is not on PCI
    int open_error = 0;   // the errno of opening it to read and write
    uid_t owner = 0;
    gid_t group = 0;
    mode_t mode = 0;
};

struct Setup {
    std::set<uint32_t> cards;  // the vendors of the display controllers on PCI; a container sees all of its host's
    std::vector<DeviceNode> nodes;
    bool is_on_windows = false;  // in WSL or Docker Desktop, with a GPU
    uid_t user = 0;
    std::set<gid_t> groups;

    std::vector<std::string> manifests;  // the drivers' manifests that the loader will read
    std::string manifest_variable;       // the variable that names them, if one does
    std::string stray_nvidia_manifest;   // one that a container runtime has put where the loader does not look
    std::optional<std::string> nvidia_capabilities;  // $NVIDIA_DRIVER_CAPABILITIES
};

/// $VKSERVE_SYSFS and $VKSERVE_DEVFS take the place of /sys and /dev.
Setup inspect_setup();

}  // namespace vkserve::gpu
