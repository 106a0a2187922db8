#pragma once

#include <cstdint>
#include <memory>

#include "engine/ops/executor.h"

namespace vkserve::cpu {

/// Runs ops with threads and SIMD, on weights that stay in place. With 0 threads it takes every usable core.
std::unique_ptr<ops::Executor> make_executor(uint32_t threads);

}  // namespace vkserve::cpu
