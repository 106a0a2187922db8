#include "engine/gpu/setup.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "engine/base/folders.h"
#include "engine/base/strings.h"
#include "engine/thermal/sensors.h"

namespace vkserve::gpu {
namespace {

namespace fs = std::filesystem;

/// Where Google's clusters, among others, mount NVIDIA's driver.
constexpr const char* kMountedNvidiaManifest = "/usr/local/nvidia/share/vulkan/icd.d/nvidia_icd.json";

std::string variable_or(const char* name, const std::string& otherwise = "") {
    const char* value = std::getenv(name);
    return value != nullptr && *value != '\0' ? value : otherwise;
}

/// Sorted. A folder that cannot be read has none.
/// 0 if the file holds no number.
uint32_t read_hex(const fs::path& path) {
    uint32_t number = 0;
    std::ifstream(path) >> std::hex >> number;
    return number;
}

std::set<uint32_t> find_cards(const fs::path& sysfs) {
    constexpr uint32_t kDisplayClass = 3;
    std::set<uint32_t> cards;
    for (const fs::path& device : entries_of(sysfs / "bus/pci/devices")) {
        if (read_hex(device / "class") >> 16 == kDisplayClass) cards.insert(read_hex(device / "vendor"));
    }
    return cards;
}

/// Only opening a node shows whether a cgroup forbids that.
void add_node(const fs::path& path, uint32_t vendor, std::vector<DeviceNode>& nodes) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) return;
    const int file = open(path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK);
    nodes.push_back({path, vendor, file < 0 ? errno : 0, status.st_uid, status.st_gid, status.st_mode & 0777});
    if (file >= 0) close(file);
}

std::vector<DeviceNode> find_nodes(const fs::path& devfs, const fs::path& sysfs) {
    std::vector<DeviceNode> nodes;
    add_node(devfs / "nvidiactl", vendors::kNvidia, nodes);
    for (const fs::path& path : entries_of(devfs / "dri")) {
        if (!path.filename().string().starts_with("renderD")) continue;
        const fs::path card = sysfs / "class/drm" / path.filename() / "device";
        std::error_code error;
        if (fs::read_symlink(card / "driver", error).filename() == "nvidia") continue;  // it works through nvidiactl
        add_node(path, read_hex(card / "vendor"), nodes);
    }
    return nodes;
}

std::set<gid_t> own_groups() {
    std::vector<gid_t> groups(std::max(getgroups(0, nullptr), 0));
    groups.resize(std::max(getgroups(static_cast<int>(groups.size()), groups.data()), 0));
    groups.push_back(getegid());
    return {groups.begin(), groups.end()};
}

/// The files and folders in which the loader looks unless a variable overrides them, with colons between.
std::string usual_manifest_places() {
    const std::string home = variable_or("HOME");
    std::string places = variable_or("VK_ADD_DRIVER_FILES");
    for (const std::string& bases :
         {variable_or("XDG_CONFIG_HOME", home + "/.config"), variable_or("XDG_CONFIG_DIRS", "/etc/xdg") + ":/etc",
          variable_or("XDG_DATA_HOME", home + "/.local/share"),
          variable_or("XDG_DATA_DIRS", "/usr/local/share:/usr/share")}) {
        for (const std::string_view base : split_trimmed(bases, ':'))
            places.append(":").append(base) += "/vulkan/icd.d";
    }
    return places;
}

void find_manifests(Setup& setup) {
    std::string places = usual_manifest_places();
    for (const char* name : {"VK_ICD_FILENAMES", "VK_DRIVER_FILES"}) {  // the second wins
        if (variable_or(name).empty()) continue;
        places = variable_or(name);
        setup.manifest_variable = name;
    }
    std::error_code error;
    for (const std::string_view place : split_trimmed(places, ':')) {
        std::vector<fs::path> files = entries_of(place);
        files.emplace_back(place);
        for (const fs::path& file : files) {
            if (file.extension() == ".json" && fs::is_regular_file(file, error)) setup.manifests.push_back(file);
        }
    }
    if (std::ranges::count(setup.manifests, kMountedNvidiaManifest) == 0 && fs::exists(kMountedNvidiaManifest, error)) {
        setup.stray_nvidia_manifest = kMountedNvidiaManifest;
    }
}

}  // namespace

Setup inspect_setup() {
    const fs::path sysfs = thermal::sysfs_root();
    const fs::path devfs = variable_or("VKSERVE_DEVFS", "/dev");
    std::error_code error;
    Setup setup{.cards = find_cards(sysfs),
                .nodes = find_nodes(devfs, sysfs),
                .is_on_windows = fs::exists(devfs / "dxg", error),
                .user = geteuid(),
                .groups = own_groups()};
    find_manifests(setup);
    if (const char* capabilities = std::getenv("NVIDIA_DRIVER_CAPABILITIES")) setup.nvidia_capabilities = capabilities;
    return setup;
}

}  // namespace vkserve::gpu
