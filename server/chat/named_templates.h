#pragma once

// The chat formats that --chat-template knows by name.

#include <optional>
#include <string_view>
#include <vector>

namespace vkserve {

/// The Jinja for a name such as "chatml".
std::optional<std::string_view> named_template(std::string_view name);

/// In alphabetical order.
std::vector<std::string_view> template_names();

}  // namespace vkserve
