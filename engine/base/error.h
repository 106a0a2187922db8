#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

namespace vkserve {

/// A failure that a user can act on. The message names the cause and is fit to show as it is.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
    throw Error(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace vkserve
