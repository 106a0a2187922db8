#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace vkserve::http {

/// The API keys that open the server.
class Keys {
public:
    /// No key is empty. If there are none, none is required.
    explicit Keys(std::vector<std::string> keys) : keys_(std::move(keys)) {}

    [[nodiscard]] bool required() const { return !keys_.empty(); }

    /// Whether a header holds one of the keys, bare or after "Bearer". The time taken tells nothing of the keys.
    [[nodiscard]] bool accept(std::string_view header) const;

private:
    std::vector<std::string> keys_;
};

}  // namespace vkserve::http
