#include "engine/base/host.h"

#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "engine/base/integers.h"
#include "engine/base/strings.h"

namespace vkserve {
namespace {

/// The word of a file at `index`, if it is a number and not negative. Cgroups write "max" or -1 for no limit.
std::optional<uint64_t> read_number(const std::string& path, int index = 0) {
    std::ifstream file(path);
    int64_t number = -1;
    for (int i = 0; i <= index; ++i) file >> number;
    return file && number >= 0 ? std::optional<uint64_t>(number) : std::nullopt;
}

/// The number after `key` in a file of lines "key number".
std::optional<uint64_t> read_field(const std::string& path, const std::string& key) {
    std::ifstream file(path);
    uint64_t number = 0;
    for (std::string word; file >> word;) {
        if (word == key && file >> number) return number;
    }
    return std::nullopt;
}

/// The folders that may limit this process: its cgroups and their ancestors, of version 2 and of version 1.
std::vector<std::string> cgroup_folders(const std::string& v1_controller, const std::string& root) {
    std::vector<std::string> folders;
    const std::string mounts = root + "/sys/fs/cgroup/";
    std::ifstream file(root + "/proc/self/cgroup");
    for (std::string id, controllers, path;
         std::getline(file, id, ':') && std::getline(file, controllers, ':') && std::getline(file, path);) {
        if (!controllers.empty() && ("," + controllers + ",").find("," + v1_controller + ",") == std::string::npos) {
            continue;
        }
        const std::string top = mounts + controllers;
        folders.push_back(top);
        for (; path.size() > 1 && path.front() == '/'; path.resize(path.rfind('/'))) folders.push_back(top + path);
    }
    return folders;
}

uint64_t cgroup_room(const std::string& folder) {
    auto limit = read_number(folder + "/memory.max");
    auto used = read_field(folder + "/memory.stat", "anon");
    if (!limit) {
        limit = read_number(folder + "/memory.limit_in_bytes");
        used = read_field(folder + "/memory.stat", "total_rss");
    }
    return limit ? *limit - std::min(*limit, used.value_or(0)) : std::numeric_limits<uint64_t>::max();
}

uint64_t cgroup_cores(const std::string& folder) {
    auto quota = read_number(folder + "/cpu.max");
    auto period = read_number(folder + "/cpu.max", 1);
    if (!quota) {
        quota = read_number(folder + "/cpu.cfs_quota_us");
        period = read_number(folder + "/cpu.cfs_period_us");
    }
    return quota && period && *period > 0 ? ceil_div(*quota, *period) : std::numeric_limits<uint64_t>::max();
}

}  // namespace

uint64_t available_memory() {
    const auto kibibytes = read_field("/proc/meminfo", "MemAvailable:");
    uint64_t bytes =
        kibibytes ? *kibibytes * 1024 : static_cast<uint64_t>(sysconf(_SC_AVPHYS_PAGES)) * sysconf(_SC_PAGESIZE);
    for (const std::string& folder : cgroup_folders("memory", "")) bytes = std::min(bytes, cgroup_room(folder));
    return bytes;
}

uint64_t total_memory() { return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE); }

uint64_t resident_memory() { return read_number("/proc/self/statm", 1).value_or(0) * sysconf(_SC_PAGESIZE); }

uint32_t usable_cores() { return usable_cores_under(""); }

uint32_t usable_cores_under(const std::string& root) {
    cpu_set_t mask;
    uint64_t cores = sched_getaffinity(0, sizeof mask, &mask) == 0 ? static_cast<uint64_t>(CPU_COUNT(&mask))
                                                                   : std::thread::hardware_concurrency();
    for (const std::string& folder : cgroup_folders("cpu", root)) cores = std::min(cores, cgroup_cores(folder));
    return static_cast<uint32_t>(std::max<uint64_t>(cores, 1));
}

std::string processor_name() {
    std::ifstream file("/proc/cpuinfo");
    for (std::string line; std::getline(file, line);) {
        const bool names_it = line.starts_with("model name") || line.starts_with("CPU part");  // the second is Arm's
        if (names_it) return std::string(trimmed(line.substr(line.find(':') + 1)));
    }
    return "unknown";
}

void prefer_huge_pages(void* begin, size_t bytes) {
    constexpr size_t kHugePage = size_t{2} << 20;
    // A smaller buffer may be part of a heap, which would keep the advice. Failing only costs time.
    if (bytes > 2 * kHugePage && std::align(kHugePage, kHugePage, begin, bytes) != nullptr) {
        madvise(begin, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
    }
}

void keep_heaps_small() {
#ifdef __GLIBC__
    mallopt(M_TRIM_THRESHOLD, 4 << 20);
    mallopt(M_MMAP_THRESHOLD, 4 << 20);  // it would otherwise stay at 128 KiB from now on
    // With eight heaps for each core, short-lived threads take hours to bring all of them to their full size.
    if (std::getenv("MALLOC_ARENA_MAX") == nullptr) mallopt(M_ARENA_MAX, 2);
#endif
}

void return_freed_memory() {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

}  // namespace vkserve
