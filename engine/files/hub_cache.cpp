#include "engine/files/hub_cache.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <iterator>
#include <memory>
#include <utility>

#include "engine/base/folders.h"
#include "engine/files/digest.h"
#include "engine/files/hub_progress.h"

namespace vkserve::hub {
namespace {

namespace fs = std::filesystem;

/// A file that is open for appending. It is created if need be, and so is its folder.
class OpenFile {
public:
    explicit OpenFile(fs::path path) : path_(std::move(path)) {
        fs::create_directories(path_.parent_path());
        descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
        check(descriptor_);
    }
    OpenFile(const OpenFile&) = delete;
    OpenFile& operator=(const OpenFile&) = delete;
    ~OpenFile() { close(descriptor_); }

    [[nodiscard]] uint64_t size() const { return check(lseek(descriptor_, 0, SEEK_END)); }
    void clear() const { check(ftruncate(descriptor_, 0)); }
    void flush_to_disk() const { check(fsync(descriptor_)); }

    void append(std::string_view bytes) const {
        while (!bytes.empty()) bytes.remove_prefix(check(write(descriptor_, bytes.data(), bytes.size())));
    }

    /// The lock lasts until the file is closed, which the end of the process does too.
    [[nodiscard]] bool try_lock() const {
        const int result = flock(descriptor_, LOCK_EX | LOCK_NB);
        if (result != 0 && errno == EWOULDBLOCK) return false;
        check(result);
        return true;
    }

private:
    uint64_t check(int64_t result) const {
        if (result < 0) fail("cannot write {}: {}", path_.string(), std::strerror(errno));
        return result;
    }

    fs::path path_;
    int descriptor_ = -1;
};

/// Empty if the file cannot be read.
std::string read_text(const fs::path& path) {
    std::ifstream stream(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(stream), {}};
}

/// Readers see the old text or the new.
void write_text(const fs::path& path, std::string_view text) {
    const fs::path draft = path.string() + ".new";
    const OpenFile file(draft);
    file.clear();
    file.append(text);
    file.flush_to_disk();
    fs::rename(draft, path);
}

bool has_size(const fs::path& path, uint64_t size) {
    std::error_code error;
    return fs::file_size(path, error) == size && !error;
}

bool has_contents(const Client& client, const fs::path& path, const File& file) {
    if (!has_size(path, file.size)) return false;
    const bool is_lfs = file.hash.size() == kSha256Digits;
    Digest digest(is_lfs ? Digest::Kind::kSha256 : Digest::Kind::kSha1);
    if (!is_lfs) digest.add(fmt::format("blob {}", file.size) + '\0');
    std::ifstream stream(path, std::ios::binary);
    for (std::string block(size_t{1} << 20, '\0'); stream.read(block.data(), std::ssize(block)).gcount() > 0;) {
        client.check_cancelled();
        digest.add(std::string_view(block).substr(0, stream.gcount()));
    }
    if (!stream.eof()) fail("cannot read {}", path.string());
    return std::move(digest).finish() == file.hash;
}

/// Adds to `partial` until it has the listed size, or the connection fails.
void continue_download(const Client& client, const std::string& repository, const File& file, const OpenFile& partial) {
    if (partial.size() == file.size) return;
    Progress progress(file.path, partial.size(), file.size);
    const auto receive = [&](uint64_t position, std::string_view bytes) {
        if (position == 0) partial.clear();
        if (bytes.size() > file.size - position) fail("{} is larger than the {} bytes listed", file.path, file.size);
        partial.append(bytes);
        progress.update(position + bytes.size());
    };
    client.get({fmt::format("/{}/resolve/main/{}", repository, escape_path(file.path)), partial.size(), receive});
    if (partial.size() < file.size) {
        throw PassingError(fmt::format("{} ends after {} of {} bytes", file.path, partial.size(), file.size));
    }
}

void download(const Client& client, const std::string& repository, const File& file, const fs::path& path) {
    const OpenFile partial(path);
    if (partial.size() > file.size) partial.clear();
    if (const uint64_t free = fs::space(path).available; free < file.size - partial.size()) {
        fail("{} needs {} more, but {} has {} free", file.path, describe_bytes(file.size - partial.size()),
             path.parent_path().string(), describe_bytes(free));
    }
    // What an earlier run left may be damaged, or of an older version; that deserves a second try from the start.
    for (bool resumed = partial.size() > 0;; resumed = false) {
        client.retry([&] { continue_download(client, repository, file, partial); }, [&] { return partial.size(); });
        if (has_contents(client, path, file)) return partial.flush_to_disk();
        partial.clear();
        if (!resumed) fail("{} does not have the hash that the hub lists", file.path);
    }
}

}  // namespace

Cache::Cache(std::string repository) : repository_(std::move(repository)) {
    const std::string chosen = environment("LLAMA_CACHE");
    folder_ = (chosen.empty() ? cache_folder() / "models" : fs::path(chosen)) / repository_;
}

fs::path Cache::own(const fs::path& name) const { return folder_ / ".vkserve" / name; }

fs::path Cache::hash_record(const File& file) const { return own("hashes") / file.path; }

Listing Cache::saved_listing() const {
    try {
        return parse_listing(read_text(own("listing.json")));
    } catch (const Error&) {
        return {};
    }
}

bool Cache::is_current(const File& file) const {
    return read_text(hash_record(file)) == file.hash && has_size(folder_ / file.path, file.size);
}

bool Cache::has_any_version(const File& file) const {
    const std::string held = read_text(hash_record(file));
    return held == file.hash ? is_current(file) : !held.empty() && fs::exists(folder_ / file.path);
}

void Cache::fetch(const Client& client, const Listing& files, const Listing& obsolete, const Listing& listing) const {
    if (std::ranges::all_of(files, [&](const File& file) { return is_current(file); }) && saved_listing() == listing) {
        return;
    }
    const OpenFile lock(own("lock"));
    if (!lock.try_lock()) spdlog::info("waiting for another process that is downloading {}", repository_);
    while (!lock.try_lock()) client.pause(std::chrono::milliseconds(100));

    Listing downloaded;
    for (const File& file : files) {
        if (is_current(file)) continue;
        if (has_contents(client, folder_ / file.path, file)) {  // put there by hand
            write_text(hash_record(file), file.hash);
            continue;
        }
        download(client, repository_, file, own("partial") / file.path);
        downloaded.push_back(file);
    }
    // Only now that all are here, so that a failed update leaves the old model whole.
    for (const File& file : downloaded) fs::remove(hash_record(file));
    for (const File& file : obsolete) fs::remove(folder_ / file.path);
    for (const File& file : downloaded) {
        fs::create_directories((folder_ / file.path).parent_path());
        fs::rename(own("partial") / file.path, folder_ / file.path);
        write_text(hash_record(file), file.hash);
    }
    write_text(own("listing.json"), dump_listing(listing));
}

}  // namespace vkserve::hub
