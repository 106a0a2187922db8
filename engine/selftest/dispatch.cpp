// Built for the instruction sets of the integer products, which have the most, and chosen among them in the same way.

#include "engine/selftest/dispatch.h"

#define VKSERVE_WITH_VNNI
#include "engine/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/selftest/dispatch.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

namespace vkserve::selftest::HWY_NAMESPACE {
namespace {

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace vkserve::selftest::HWY_NAMESPACE

#if HWY_ONCE
namespace vkserve::selftest {

HWY_EXPORT(target_name);
const char* dispatched_target() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

std::vector<std::string> built_targets() {
    std::vector<std::string> names;
    for (int64_t left = HWY_TARGETS; left != 0; left &= left - 1) names.emplace_back(hwy::TargetName(left & -left));
    return names;
}

}  // namespace vkserve::selftest
#endif
