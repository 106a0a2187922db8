#pragma once

#include <cstdint>
#include <functional>

#include "engine/models/forward.h"
#include "engine/runtime/placement.h"
#include "engine/schedule/runner.h"

namespace vkserve::runtime {

/// Calls `allocate` with the size of each buffer that the part needs.
models::Workspace make_workspace(const models::Model& model, const Part& part, const Runner::Limits& limits,
                                 const std::function<ops::Region(uint64_t)>& allocate);

}  // namespace vkserve::runtime
