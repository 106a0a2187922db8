#pragma once

#include <cstddef>
#include <functional>

namespace vkserve {

/// Calls `task` with every index below `count`, on threads started for the purpose: this is not for the steps of a
/// model. There are at most `threads`, or with 0 as many as cores. Rethrows an exception of a task once all have
/// stopped.
void parallel_for(size_t count, const std::function<void(size_t)>& task, size_t threads = 0);

}  // namespace vkserve
