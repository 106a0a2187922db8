#include "engine/files/text_file.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "engine/files/mapped_file.h"

namespace vkserve {

std::string read_text_file(const std::filesystem::path& path) {
    constexpr size_t kMaxBytes = size_t{16} << 20;
    constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

    const MappedFile file(path);
    std::string_view bytes = file.text();
    if (bytes.size() > kMaxBytes) fail("{}: it is over the limit of {} MiB for text", file.name(), kMaxBytes >> 20);
    if (bytes.starts_with(kByteOrderMark)) bytes.remove_prefix(kByteOrderMark.size());
    if (const size_t good = std::min(valid_utf8_prefix(bytes), bytes.find('\0')); good < bytes.size()) {
        const auto line = 1 + std::ranges::count(bytes.substr(0, good), '\n');
        fail("{}: line {} is not UTF-8 text; save the file as UTF-8", file.name(), line);
    }
    std::string text;
    for (size_t i = 0; i < bytes.size(); ++i) {
        if (bytes.substr(i, 2) != "\r\n") text += bytes[i] == '\r' ? '\n' : bytes[i];
    }
    return text;
}

}  // namespace vkserve
