#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace vkserve {

/// A path as messages show it.
std::string printable_path(const std::filesystem::path& path);

/// A regular file, mapped read-only. Moving the object leaves the bytes where they are.
class MappedFile {
public:
    explicit MappedFile(const std::filesystem::path& path);

    /// The path, for messages.
    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] std::span<const std::byte> bytes() const { return {data_.get(), data_.get_deleter().size}; }
    [[nodiscard]] std::string_view text() const;

    /// Takes the pages of `range`, and some around it, out of this process's memory; they are read again when next
    /// touched. Does nothing if `range` is not a part of bytes().
    void release(std::span<const std::byte> range) const;

private:
    struct Unmap {
        size_t size;
        void operator()(std::byte* data) const;
    };

    std::string name_;
    std::unique_ptr<std::byte, Unmap> data_;  // null for an empty file
};

/// Fails if the file is empty or is what a failed download leaves: a web page or a Git LFS pointer.
void refuse_failed_download(const MappedFile& file);

}  // namespace vkserve
