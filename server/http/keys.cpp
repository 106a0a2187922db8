#include "server/http/keys.h"

#include <algorithm>
#include <cctype>
#include <ranges>

#include "engine/base/error.h"

namespace vkserve::http {
namespace {

std::string_view trimmed(std::string_view text) {
    constexpr std::string_view kSpace = " \t\r\n";
    text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
    return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string_view without_scheme(std::string_view header) {
    constexpr std::string_view kScheme = "bearer ";
    const auto lower = [](unsigned char letter) { return static_cast<char>(std::tolower(letter)); };
    const bool has_scheme = std::ranges::equal(header.substr(0, kScheme.size()), kScheme, {}, lower);
    return trimmed(header.substr(has_scheme ? kScheme.size() : 0));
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

Keys::Keys(std::string_view list) {
    for (const auto part : std::views::split(list, ',')) {
        const std::string_view key = trimmed({part.begin(), part.end()});
        if (!key.empty()) keys_.emplace_back(key);
    }
    if (!list.empty() && keys_.empty()) fail("the list of API keys holds no key");
}

bool Keys::accept(std::string_view header) const {
    const std::string_view offered = without_scheme(header);
    return std::ranges::count_if(keys_, [&](const auto& key) { return equal_in_constant_time(offered, key); }) > 0;
}

}  // namespace vkserve::http
