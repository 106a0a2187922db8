#pragma once

namespace vkserve::selftest {

/// The instruction set that the CPU's kernels run in: the best of those that are built and that the processor has.
const char* dispatched_target();

}  // namespace vkserve::selftest
