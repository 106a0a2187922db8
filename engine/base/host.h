#pragma once

// What this process may use of the machine, a container's limits included.

#include <cstdint>

namespace vkserve {

/// Bytes of memory that can be taken without swapping. Cached files count as free.
uint64_t available_memory();

/// Processors that the affinity mask and the CPU quota allow; at least 1.
uint32_t usable_cores();

}  // namespace vkserve
