#pragma once

#include <cstdint>
#include <memory>

#include "engine/ops/executor.h"

namespace vkserve::cpu {

/// Runs ops with threads and SIMD, on weights that stay in place. With 0 threads it takes every usable core.
/// If `deterministic`, the bits of a row's results do not depend on the other rows of its op, or on the threads.
std::unique_ptr<ops::Executor> make_executor(uint32_t threads, bool deterministic = false);

}  // namespace vkserve::cpu
