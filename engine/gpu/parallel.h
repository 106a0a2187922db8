#pragma once

#include <cstddef>
#include <functional>

namespace vkserve::gpu {

/// Calls `task` with every index below `count`, on threads started for the purpose: this is for work at load time.
/// Rethrows an exception of a task once all threads have stopped.
void parallel_for(size_t count, const std::function<void(size_t)>& task);

}  // namespace vkserve::gpu
