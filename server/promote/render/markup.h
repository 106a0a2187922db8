#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <type_traits>

namespace vkserve::promote {

/// HTML or XML. The only way to make some is markup(), which escapes all other text, so none can be forgotten.
class Markup {
public:
    Markup() = default;

    [[nodiscard]] const std::string& text() const { return text_; }

    Markup& operator+=(const Markup& more) {
        text_ += more.text_;
        return *this;
    }

private:
    template <typename... Args>
    friend Markup markup(fmt::format_string<const Args&...> format, const Args&... args);

    std::string text_;
};

inline std::string_view format_as(const Markup& piece) { return piece.text(); }

/// Fit for an element or a quoted attribute. Control characters and stray bytes are spelled out, as "\x1b".
std::string escape_markup(std::string_view text);

/// As fmt::format, with each argument escaped unless it is a number or Markup.
template <typename... Args>
Markup markup(fmt::format_string<const Args&...> format, const Args&... args) {
    [[maybe_unused]] const auto safe = []<typename T>(const T& arg) {
        if constexpr (std::is_same_v<T, Markup> || (std::is_arithmetic_v<T> && !std::is_same_v<T, char>)) {
            return arg;
        } else {
            return escape_markup(arg);
        }
    };
    Markup result;
    result.text_ = fmt::format(fmt::runtime(format.get()), safe(args)...);
    return result;
}

}  // namespace vkserve::promote
