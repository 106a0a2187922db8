#pragma once

#include "server/api/field.h"
#include "server/api/restate.h"

namespace vkserve::api::messages {

/// Checks the body of a request to /v1/messages.
Restated restate(const Field& body, const Backend& backend);

}  // namespace vkserve::api::messages
