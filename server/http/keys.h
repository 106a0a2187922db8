#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace vkserve::http {

/// The API keys that open the server.
class Keys {
public:
    /// Takes a comma-separated list. An empty one asks for no key; one with nothing but separators is an error.
    explicit Keys(std::string_view list);

    [[nodiscard]] bool required() const { return !keys_.empty(); }

    /// Whether a header holds one of the keys, bare or after "Bearer". The time taken tells nothing of the keys.
    [[nodiscard]] bool accept(std::string_view header) const;

private:
    std::vector<std::string> keys_;
};

}  // namespace vkserve::http
