#include "engine/gpu/diagnosis.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include "engine/base/strings.h"
#include "engine/base/utf8.h"

namespace vkserve::gpu {
namespace {

constexpr const char* kInstallMesa = "install Mesa's Vulkan drivers (Debian and Ubuntu: mesa-vulkan-drivers)";
// With --gpus alone, Docker may mount NVIDIA's libraries but not their manifests.
constexpr const char* kPassNvidia =
    "start a container with --runtime nvidia --gpus all, from NVIDIA's Container Toolkit";
constexpr const char* kPassRenderNodes = "start a container with --device /dev/dri";

std::string vendor_name(uint32_t vendor) {
    if (vendor == vendors::kNvidia) return "NVIDIA";
    return vendor == vendors::kAmd ? "AMD" : "Intel";
}

bool is_known_vendor(uint32_t vendor) {
    return vendor == vendors::kNvidia || vendor == vendors::kAmd || vendor == vendors::kIntel;
}

bool has_manifest(const Setup& setup, std::initializer_list<std::string_view> words) {
    return std::ranges::any_of(setup.manifests, [&](const std::filesystem::path& path) {
        const std::string name = path.filename();
        return std::ranges::any_of(words, [&](std::string_view word) { return name.find(word) != std::string::npos; });
    });
}

bool has_manifest_for(const Setup& setup, uint32_t vendor) {
    if (vendor == vendors::kNvidia) return has_manifest(setup, {"nvidia", "nouveau"});
    if (vendor == vendors::kAmd) return has_manifest(setup, {"radeon", "amd"});
    return vendor == vendors::kIntel ? has_manifest(setup, {"intel"}) : !setup.manifests.empty();
}

/// `whose` is empty, or such as " for /dev/dri/renderD128".
Obstacle missing_manifest(const Setup& setup, const std::string& whose, const std::string& remedy) {
    const std::string& variable = setup.manifest_variable;
    if (variable.empty()) return {fmt::format("no Vulkan driver manifest is installed{}", whose), remedy};
    return {fmt::format("{} names no driver manifest{}", variable, whose),
            fmt::format("correct or unset {}", variable)};
}

Obstacle closed_node(const Setup& setup, const DeviceNode& node) {
    if (node.open_error != EACCES) {
        return {fmt::format("{} cannot be opened: {}", node.path, std::generic_category().message(node.open_error)),
                node.open_error == EPERM
                    ? "pass it to a container with --device, not as a volume; in a systemd unit, add it to DeviceAllow="
                    : "look for the kernel driver's errors in dmesg"};
    }
    const std::string cause = fmt::format(
        "there is no permission on {}: it has owner {}, group {} and mode {:04o}, and this is user {} in "
        "groups {}",
        node.path, node.owner, node.group, node.mode, setup.user, fmt::join(setup.groups, ", "));
    constexpr mode_t kGroupAccess = 0060;
    if ((node.mode & kGroupAccess) != kGroupAccess) return {cause, "let its group read and write it (chmod g+rw)"};
    if (setup.groups.contains(node.group)) return {cause, "allow it in the policy of SELinux or AppArmor"};
    return {cause,
            fmt::format("join group {0}: --group-add {0} for a container, or usermod -aG {0} USER and log in again",
                        node.group)};
}

bool lacks_graphics_capability(const Setup& setup) {
    if (!setup.nvidia_capabilities) return false;
    const auto given = split_trimmed(*setup.nvidia_capabilities, ',');
    return std::ranges::count(given, "graphics") + std::ranges::count(given, "all") == 0;
}

/// The kernel's driver is there and open to us.
Obstacle hidden_nvidia(const Setup& setup) {
    constexpr const char* kAddCapability =
        "start the container with NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics, and in Compose add graphics to "
        "the device's capabilities";
    const bool has_own_manifest = has_manifest(setup, {"nvidia"});
    if (!has_own_manifest && !setup.stray_nvidia_manifest.empty()) {
        return {fmt::format("NVIDIA's driver manifest is at {}, where the loader does not look",
                            setup.stray_nvidia_manifest),
                "name it in VK_DRIVER_FILES, and the 10_nvidia.json of that tree in __EGL_VENDOR_LIBRARY_FILENAMES"};
    }
    if (lacks_graphics_capability(setup)) {
        return {fmt::format("NVIDIA_DRIVER_CAPABILITIES is '{}', without the graphics capability that Vulkan needs",
                            printable(*setup.nvidia_capabilities)),
                kAddCapability};
    }
    if (!has_own_manifest) {
        return missing_manifest(setup, " for the NVIDIA GPU",
                                fmt::format("{}, and with the graphics capability; the host needs the graphics part of "
                                            "NVIDIA's driver (Debian: nvidia-vulkan-icd; Ubuntu: libnvidia-gl-VERSION)",
                                            kPassNvidia));
    }
    return {"NVIDIA's Vulkan driver is installed, but shows no GPU",
            "install the libraries that it loads (Debian and Ubuntu: libegl1 libglvnd0 libxext6), and check that "
            "glvnd/egl_vendor.d has its 10_nvidia.json and that nvidia-smi works"};
}

Obstacle hidden_behind(const Setup& setup, const DeviceNode& node) {
    if (node.path.ends_with("/nvidiactl")) return hidden_nvidia(setup);
    if (!has_manifest_for(setup, node.vendor)) return missing_manifest(setup, " for " + node.path, kInstallMesa);
    return {fmt::format("no installed Vulkan driver takes the GPU behind {}", node.path),
            "install a newer Mesa, if that GPU has Vulkan at all"};
}

Obstacle unreachable_card(uint32_t vendor) {
    const bool is_nvidia = vendor == vendors::kNvidia;
    return {fmt::format("this machine has an {} GPU, but there is no {}", vendor_name(vendor),
                        is_nvidia ? "/dev/nvidiactl" : "render node for it in /dev/dri"),
            fmt::format("{}; on a host, load its kernel driver{}", is_nvidia ? kPassNvidia : kPassRenderNodes,
                        is_nvidia ? " and enable nvidia-persistenced" : "")};
}

}  // namespace

std::string to_string(const Obstacle& obstacle) { return obstacle.cause + ". Remedy: " + obstacle.remedy; }

Obstacle missing_loader(const std::string& reason) {
    return {fmt::format("there is no Vulkan loader ({})", printable(reason, 300)),
            "install it (Debian and Ubuntu: libvulkan1; Fedora: vulkan-loader) and your GPU's Vulkan driver"};
}

std::vector<Obstacle> diagnose(const Setup& setup, const std::set<uint32_t>& shown) {
    std::vector<Obstacle> obstacles;
    std::set<uint32_t> explained = shown;
    for (const DeviceNode& node : setup.nodes) {
        // On a board, the display controller has a node of its own beside the GPU's.
        if (!shown.empty() && !is_known_vendor(node.vendor)) continue;
        if (node.open_error != 0) {
            obstacles.push_back(closed_node(setup, node));
        } else if (!explained.contains(node.vendor)) {
            obstacles.push_back(hidden_behind(setup, node));
        }
        explained.insert(node.vendor);
    }
    if (!shown.empty()) return obstacles;  // a container is often meant to get only some of the cards

    for (const uint32_t vendor : setup.cards) {
        if (is_known_vendor(vendor) && !explained.contains(vendor)) obstacles.push_back(unreachable_card(vendor));
    }
    if (setup.is_on_windows) {
        obstacles.push_back({"this is WSL or Docker Desktop, whose GPU (/dev/dxg) has no native Vulkan driver",
                             "use a Linux host, or choose the CPU with --device none"});
    } else if (setup.nodes.empty() && setup.manifests.empty()) {
        obstacles.push_back(missing_manifest(setup, "", fmt::format("{}, or NVIDIA's driver", kInstallMesa)));
        obstacles.back().hides_gpu = false;
    }
    if (obstacles.empty()) {
        obstacles.push_back({"this machine shows no GPU, in /dev or on PCI",
                             "attach one, or choose the CPU with --device none", /*hides_gpu=*/false});
    }
    return obstacles;
}

}  // namespace vkserve::gpu
