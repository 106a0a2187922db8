// The vector type that the kernels share. Highway includes this once for each instruction set.

#if defined(VKSERVE_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef VKSERVE_LANES_INL_H
#undef VKSERVE_LANES_INL_H
#else
#define VKSERVE_LANES_INL_H
#endif

#include <hwy/highway.h>

#include "engine/base/half.h"

HWY_BEFORE_NAMESPACE();
namespace vkserve::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, 16>;
using Vector = hn::Vec<Floats>;

/// As many lanes of T as Floats has.
template <typename T>
constexpr hn::Rebind<T, Floats> kTag;

constexpr Floats kFloats;
constexpr size_t kLanes = hn::MaxLanes(kFloats);

HWY_INLINE Vector widen_halves(hn::Vec<hn::Rebind<uint16_t, Floats>> bits) {
    const Vector values = hn::PromoteTo(kFloats, hn::BitCast(kTag<hwy::float16_t>, bits));
#if HWY_TARGET & (HWY_AVX3 | HWY_AVX2)
    return values;
#else
    // Where Highway emulates the conversion, infinity and NaN come out as large numbers, which would hide a fault.
    return hn::IfThenElse(hn::Gt(hn::Abs(values), hn::Set(kFloats, kMaxHalf)), hn::NaN(kFloats), values);
#endif
}

}  // namespace vkserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
