#pragma once

#include "server/api/field.h"

namespace vkserve::api {

/// Ends the request with a 400 if a known field asks for a feature that vkserve lacks. A value that asks for nothing,
/// such as an empty list of tools, passes.
void refuse_unsupported(const Field& body);

}  // namespace vkserve::api
