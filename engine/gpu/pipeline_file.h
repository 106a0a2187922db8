#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

namespace vkserve::gpu {

/// $VKSERVE_PIPELINE_CACHE, or else `pipelines` in the user's cache folder. Empty if there is neither.
std::filesystem::path pipeline_folder();

struct FileKind {
    std::string_view name;
    std::string_view content;  // for the log
};
inline constexpr FileKind kPipelinesFile{"pipeline_cache.bin", "compiled kernels"};
inline constexpr FileKind kVerdictsFile{"verdicts.bin", "verdicts"};

/// What is kept on disk about a device's pipelines, at FOLDER/HASH/NAME. Several processes may share the folder.
/// It only saves time, so whatever goes wrong is logged and never thrown.
class PipelineFile {
public:
    static constexpr uint64_t kMaxBytes = uint64_t{128} << 20;
    static constexpr size_t kMaxFiles = 8;  // in a folder; the oldest go

    /// `identity` tells apart whatever must not share a file. With an empty `folder`, nothing is read or written.
    PipelineFile(const std::filesystem::path& folder, std::string_view identity, uint64_t max_bytes = kMaxBytes,
                 FileKind kind = kPipelinesFile);

    /// Exactly what was saved with this identity, or nothing: drivers can crash on damaged data.
    std::vector<std::byte> load();

    /// Replaces the file in one step, if `data` is longer than what this object last loaded or saved. Data past the
    /// limit removes the file, so that the next start collects only what it needs.
    void save(std::span<const std::byte> data);
    /// The same at any length.
    void replace(std::span<const std::byte> data);

private:
    [[nodiscard]] uint64_t checksum(std::span<const std::byte> data) const;
    [[nodiscard]] std::vector<std::byte> read() const;
    void write(std::span<const std::byte> data) const;

    uint64_t identity_;
    uint64_t max_bytes_;
    FileKind kind_;
    std::filesystem::path path_;
    uint64_t known_bytes_ = 0;
};

}  // namespace vkserve::gpu
