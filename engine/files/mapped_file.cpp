#include "engine/files/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <system_error>

#include "engine/base/error.h"
#include "engine/base/integers.h"
#include "engine/base/utf8.h"

namespace vkserve {
namespace {

/// Closes a file descriptor at the end of a scope.
class Descriptor {
public:
    explicit Descriptor(int number) : number_(number) {}
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor() {
        if (number_ >= 0) close(number_);
    }

    [[nodiscard]] int number() const { return number_; }

private:
    int number_;
};

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

std::string printable_path(const std::filesystem::path& path) { return printable(path.string(), 1024); }

MappedFile::MappedFile(const std::filesystem::path& path) : name_(printable_path(path)), data_(nullptr, Unmap{0}) {
    const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));  // a named pipe must not block
    struct stat status{};
    if (file.number() < 0 || fstat(file.number(), &status) != 0) fail("{}: cannot open it: {}", name_, last_error());
    if (S_ISDIR(status.st_mode)) fail("{}: this is a directory, not a file", name_);
    if (!S_ISREG(status.st_mode)) fail("{}: this is not a regular file", name_);
    if (status.st_size == 0) return;

    const auto size = static_cast<size_t>(status.st_size);
    void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
    if (data == MAP_FAILED) fail("{}: cannot map its {} bytes into memory: {}", name_, size, last_error());
    data_ = {static_cast<std::byte*>(data), Unmap{size}};
}

void MappedFile::Unmap::operator()(std::byte* data) const { munmap(data, size); }

std::string_view MappedFile::text() const { return {reinterpret_cast<const char*>(data_.get()), bytes().size()}; }

void MappedFile::release(std::span<const std::byte> range) const {
    // A range that starts before the file wraps around to an offset past its end.
    const size_t offset = reinterpret_cast<uintptr_t>(range.data()) - reinterpret_cast<uintptr_t>(data_.get());
    if (offset > bytes().size() || range.size() > bytes().size() - offset) return;
    // Touching one page may have mapped all of a huge page's worth, and so brought back what was released before.
    constexpr size_t kHugePage = size_t{2} << 20;
    const size_t begin = offset / kHugePage * kHugePage;
    const size_t end = std::min(round_up(offset + range.size(), kHugePage), bytes().size());
    if (begin < end) madvise(data_.get() + begin, end - begin, MADV_DONTNEED);  // failing only costs memory
}

void refuse_failed_download(const MappedFile& file) {
    if (file.bytes().empty()) fail("{}: the file is empty; download it again", file.name());
    std::string_view start = file.text().substr(0, 256);
    if (start.starts_with("version https://git-lfs")) {
        fail("{}: this is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`", file.name());
    }
    start.remove_prefix(std::min(start.find_first_not_of(" \t\r\n\xEF\xBB\xBF"), start.size()));
    for (const std::string_view tag : {"<!DOCTYPE", "<!doctype", "<html", "<HTML", "<?xml"}) {
        if (start.starts_with(tag)) {
            fail("{}: this is an HTML page, not the file itself; download it again from its direct link", file.name());
        }
    }
}

}  // namespace vkserve
