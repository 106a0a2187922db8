#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace vkserve::promote {

bool names_standard_output(std::string_view path);

/// Fails unless a file could be written there that is none of the `others`, which need not exist yet. It is for asking
/// before long work.
void check_output_path(const std::filesystem::path& path, const std::vector<std::filesystem::path>& others);

/// A regular file is replaced in one step, so a failure leaves the old one whole.
void write_output_file(const std::filesystem::path& path, std::string_view text);

}  // namespace vkserve::promote
