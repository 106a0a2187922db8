#pragma once

#include <initializer_list>
#include <string_view>

#include "server/api/field.h"

namespace vkserve::api {

/// Ends the request with a 400 if a known field asks for a feature that vkserve lacks. A value that asks for nothing,
/// such as an empty list of adapters, passes. So do the fields in `taken`, which only some endpoints have.
void refuse_unsupported(const Field& body, std::initializer_list<std::string_view> taken = {});

}  // namespace vkserve::api
