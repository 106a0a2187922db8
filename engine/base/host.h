#pragma once

// What this process may use of the machine, a container's limits included.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace vkserve {

/// Bytes of memory that can be taken without swapping. Cached files count as free.
uint64_t available_memory();

/// Bytes of memory that the kernel has at all.
uint64_t total_memory();

/// Bytes of memory that this process has in RAM, mapped files included.
uint64_t resident_memory();

/// Processors that the affinity mask and the CPU quota allow; at least 1.
uint32_t usable_cores();
/// The same, with `root` before the paths of /proc and /sys.
uint32_t usable_cores_under(const std::string& root);

/// Its model, as the kernel names it; "unknown" if it does not.
std::string processor_name();

/// Asks for huge pages under memory that is yet to be touched. With small ones, page faults can take longer than the
/// work that fills it.
void prefer_huge_pages(void* begin, size_t bytes);

template <typename T>
void reserve_in_huge_pages(std::vector<T>& values, size_t count) {
    values.reserve(count);
    prefer_huge_pages(values.data(), count * sizeof(T));
}

/// Has the threads share two heaps, and the allocator keep only a few MiB of freed memory at the end of each.
void keep_heaps_small();

/// Gives the freed memory in the middle of those heaps back to the system.
void return_freed_memory();

}  // namespace vkserve
