#pragma once

#include "server/api/field.h"
#include "server/api/responses/tools.h"
#include "server/api/restate.h"
#include "server/api/settings.h"

namespace vkserve::api::responses {

/// Checks the body of a request to /v1/responses, and sets `tools`.
Restated restate(const Field& body, ToolNames& tools);

/// The members of a response object that repeat its request, which restate() has checked.
Json echo(const Field& body, const Settings& settings);

}  // namespace vkserve::api::responses
