#include "server/http/keys.h"

#include <algorithm>

#include "engine/base/strings.h"

namespace vkserve::http {
namespace {

std::string_view without_scheme(std::string_view header) {
    constexpr std::string_view kScheme = "bearer ";
    return trimmed(header.substr(ascii_lowercase(header.substr(0, kScheme.size())) == kScheme ? kScheme.size() : 0));
}

/// Does the same work for every byte of `offered`, whatever `key`, which is not empty, holds.
bool equal_in_constant_time(std::string_view offered, std::string_view key) {
    volatile size_t difference = offered.size() ^ key.size();  // volatile: the compiler may not leave the loop early
    for (size_t i = 0; i < offered.size(); ++i) {
        difference = difference | static_cast<unsigned char>(offered[i] ^ key[i % key.size()]);
    }
    return difference == 0;
}

}  // namespace

bool Keys::accept(std::string_view header) const {
    const std::string_view offered = without_scheme(header);
    return std::ranges::count_if(keys_, [&](const auto& key) { return equal_in_constant_time(offered, key); }) > 0;
}

}  // namespace vkserve::http
