#pragma once

// A count of the ops and kernels that this process runs, for `vkserve validate`. It is off until it is started.

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "engine/ops/ops.h"

namespace vkserve::ops {

/// An op in words. Where one is several fused, or has several types, `+` joins them.
struct Label {
    std::string op;     // as the self-test names it: "RMS_NORM+MUL_MAT"
    std::string type;   // of its weights, its cache or its result, in lower case: "q4_k+q6_k"
    std::string shape;  // "6144 x 4096, 1 rows"

    auto operator<=>(const Label&) const = default;
};

Label label_of(const Op& op);

/// One launch of a kernel for an op.
struct KernelUse {
    std::string device;
    Label label;
    std::string kernel;  // on a GPU, as vk::kernel_name() gives it; empty on the CPU

    auto operator<=>(const KernelUse&) const = default;
};

/// Any thread may call these.
namespace coverage {

/// A GPU labels a program when it compiles it, so this comes before a model is loaded.
void start();
void stop();
bool is_on();

void count(std::span<const KernelUse> uses, uint64_t times = 1);

/// What has been counted since the last call.
std::map<KernelUse, uint64_t> take();

}  // namespace coverage
}  // namespace vkserve::ops
