#pragma once

#include <cstdint>
#include <memory>

#include "engine/ops/executor.h"

namespace vkserve::ops {

/// The executor that defines what each op computes: scalar, with sums in double precision. It checks every access
/// against the op's regions. The results do not depend on `threads`, which share out the slowest ops.
std::unique_ptr<Executor> make_reference_executor(uint32_t threads = 1);

}  // namespace vkserve::ops
