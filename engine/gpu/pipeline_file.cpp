#include "engine/gpu/pipeline_file.h"

#include <spdlog/spdlog.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <mutex>
#include <random>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/folders.h"

namespace vkserve::gpu {
namespace {

namespace fs = std::filesystem;

// A file holds a checksum of 8 bytes and then the data. A draft has the file's name and a suffix.
constexpr std::array kKinds{kPipelinesFile, kVerdictsFile};
constexpr size_t kHashDigits = 16;
constexpr std::chrono::hours kAbandonedDraftAge{1};

/// Those of processes that were killed while they wrote.
void remove_abandoned_drafts(const fs::path& folder, FileKind kind) {
    const std::string prefix = fmt::format("{}.", kind.name);
    const auto cutoff = fs::file_time_type::clock::now() - kAbandonedDraftAge;
    std::error_code ignored;  // another process may be doing the same
    for (const fs::directory_entry& file : fs::directory_iterator(folder, ignored)) {
        if (file.path().filename().string().starts_with(prefix) && file.last_write_time(ignored) < cutoff) {
            fs::remove(file, ignored);
        }
    }
}

/// Every new driver and build leaves a folder behind. Anything else that a user keeps beside them stays.
void remove_old_neighbours(const fs::path& own) {
    std::error_code ignored;
    std::vector<std::pair<fs::file_time_type, fs::path>> others;
    for (const fs::directory_entry& entry : fs::directory_iterator(own.parent_path(), ignored)) {
        const std::string name = entry.path().filename().string();
        const bool is_hash =
            name.size() == kHashDigits && name.find_first_not_of("0123456789abcdef") == std::string::npos;
        if (is_hash && entry.path() != own && entry.is_directory(ignored)) {
            others.emplace_back(entry.last_write_time(ignored), entry.path());
        }
    }
    std::ranges::sort(others, std::greater{});
    for (size_t i = PipelineFile::kMaxFiles - 1; i < others.size(); ++i) {
        for (const FileKind kind : kKinds) {
            remove_abandoned_drafts(others[i].second, kind);
            fs::remove(others[i].second / kind.name, ignored);
        }
        fs::remove(others[i].second, ignored);
    }
}

}  // namespace

fs::path pipeline_folder() {
    if (const char* chosen = std::getenv("VKSERVE_PIPELINE_CACHE"); chosen != nullptr && chosen[0] != '\0') {
        return chosen;
    }
    try {
        return cache_folder() / "pipelines";
    } catch (const std::exception& error) {
        static std::once_flag warned;
        std::call_once(warned, [&] { spdlog::warn("compiled kernels will not be kept, as {}", error.what()); });
        return {};
    }
}

PipelineFile::PipelineFile(const fs::path& folder, std::string_view identity, uint64_t max_bytes, FileKind kind)
    : identity_(XXH3_64bits(identity.data(), identity.size())), max_bytes_(max_bytes), kind_(kind) {
    if (!folder.empty()) path_ = folder / fmt::format("{:0{}x}", identity_, kHashDigits) / kind.name;
}

std::vector<std::byte> PipelineFile::load() {
    if (std::error_code unreachable; !fs::exists(path_, unreachable)) return {};
    try {
        std::vector<std::byte> data = read();
        known_bytes_ = data.size();
        spdlog::debug("read {} bytes of {} from {}", data.size(), kind_.content, path_.string());
        return data;
    } catch (const std::exception& error) {
        spdlog::warn("ignoring the pipeline cache {}: {}", path_.string(), error.what());
        return {};
    }
}

void PipelineFile::save(std::span<const std::byte> data) {
    if (data.size() > known_bytes_) replace(data);
}

void PipelineFile::replace(std::span<const std::byte> data) {
    if (path_.empty()) return;
    try {
        if (sizeof(uint64_t) + data.size() > max_bytes_) {
            fs::remove(path_);
            fail("it would pass the limit of {} bytes, so it starts afresh", max_bytes_);
        }
        remove_abandoned_drafts(path_.parent_path(), kind_);
        write(data);
        known_bytes_ = data.size();
        spdlog::debug("wrote {} bytes of {} to {}", data.size(), kind_.content, path_.string());
        remove_old_neighbours(path_.parent_path());
    } catch (const std::exception& error) {
        spdlog::warn("cannot save the pipeline cache {}: {}", path_.string(), error.what());
    }
}

uint64_t PipelineFile::checksum(std::span<const std::byte> data) const {
    return XXH3_64bits_withSeed(data.data(), data.size(), identity_);
}

std::vector<std::byte> PipelineFile::read() const {
    if (!fs::is_regular_file(path_)) fail("it is not a file");
    // The size comes from the open file, since another process may replace the one at the path.
    std::ifstream file(path_, std::ios::binary | std::ios::ate);
    if (!file) fail("{}", std::strerror(errno));
    const auto bytes = static_cast<uint64_t>(file.tellg());
    uint64_t stored = 0;
    if (bytes < sizeof stored || bytes > max_bytes_) fail("it cannot have {} bytes", bytes);
    std::vector<std::byte> data(bytes - sizeof stored);
    file.seekg(0).read(reinterpret_cast<char*>(&stored), sizeof stored);
    file.read(reinterpret_cast<char*>(data.data()), std::ssize(data));
    if (!file || stored != checksum(data)) fail("it is damaged, or from another device, driver or build");
    return data;
}

// Nothing is synced: the checksum catches what a power cut leaves.
void PipelineFile::write(std::span<const std::byte> data) const {
    fs::create_directories(path_.parent_path());
    const fs::path draft = fmt::format("{}.{:08x}", path_.string(), std::random_device{}());
    const uint64_t sum = checksum(data);
    std::ofstream file(draft, std::ios::binary);
    file.write(reinterpret_cast<const char*>(&sum), sizeof sum);
    file.write(reinterpret_cast<const char*>(data.data()), std::ssize(data));
    file.close();
    std::error_code problem(file ? 0 : errno, std::generic_category());
    if (file) fs::rename(draft, path_, problem);
    if (file && !problem) return;
    std::error_code ignored;
    fs::remove(draft, ignored);
    fail("{}", problem.message());
}

}  // namespace vkserve::gpu
