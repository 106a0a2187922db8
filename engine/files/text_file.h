#pragma once

#include <filesystem>
#include <string>

namespace vkserve {

/// Reads a file that a person wrote: UTF-8, of at most 16 MiB. A byte order mark is dropped, and CRLF and CR become LF.
/// Errors name the file, and never show its contents.
std::string read_text_file(const std::filesystem::path& path);

}  // namespace vkserve
