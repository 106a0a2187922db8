#pragma once

#include <string>

#include "server/api/field.h"
#include "server/api/responses/tools.h"
#include "server/api/restate.h"
#include "server/api/settings.h"

namespace vkserve::api::responses {

/// Checks the body of a request to /v1/responses, and sets `tools`.
Restated restate(const Field& body, const Backend& backend, ToolNames& tools);

/// The members of a response that repeat its request, which restate() has checked. They are a JSON object's text,
/// because a reply keeps them until its end and a Json takes many times the memory.
std::string echo(const Field& body, const Settings& settings);

}  // namespace vkserve::api::responses
