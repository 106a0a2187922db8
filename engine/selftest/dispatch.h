#pragma once

#include <string>
#include <vector>

namespace vkserve::selftest {

/// The instruction set that the CPU's kernels run in: the best of those that are built and that the processor has.
const char* dispatched_target();

/// All those that the kernels were compiled for, widest first.
std::vector<std::string> built_targets();

}  // namespace vkserve::selftest
