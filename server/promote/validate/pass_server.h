#pragma once

// The process of one pass. It is a process because the validation layer cannot be unloaded, and may crash.

#include "server/api/backend.h"
#include "server/http/limits.h"

namespace vkserve::promote {

/// Whether `vkserve validate` started this process for a pass.
bool attach_as_pass();

/// Serves the model on a loopback port for as long as the parent wants, and ends the process.
[[noreturn]] void serve_pass(api::BackendOptions options, const http::Limits& limits);

}  // namespace vkserve::promote
