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

constexpr auto kInts = kTag<int32_t>;
using Ints = hn::Vec<decltype(kInts)>;

constexpr size_t kCacheLine = 64;

// These two take the number of values that are left in the array, and touch no more than that.

HWY_INLINE Vector load(const float* from, size_t left, float padding = 0) {
    if (HWY_LIKELY(left >= kLanes)) return hn::LoadU(kFloats, from);
    return hn::LoadNOr(hn::Set(kFloats, padding), kFloats, from, left);
}

HWY_INLINE void store(Vector values, float* to, size_t left) {
    if (HWY_LIKELY(left >= kLanes)) return hn::StoreU(values, kFloats, to);
    hn::StoreN(values, kFloats, to, left);
}

/// Into the second-level cache. The address may be past the end of the array.
HWY_INLINE void prefetch(const void* array, size_t offset) {
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(array) + offset), 0, 2);
}

HWY_INLINE Vector widen_halves(hn::Vec<hn::Rebind<uint16_t, Floats>> bits) {
    const Vector values = hn::PromoteTo(kFloats, hn::BitCast(kTag<hwy::float16_t>, bits));
#if HWY_TARGET & (HWY_AVX3_DL | HWY_AVX3 | HWY_AVX2)
    return values;
#else
    // Where Highway emulates the conversion, infinity and NaN come out as large numbers, which would hide a fault.
    return hn::IfThenElse(hn::Gt(hn::Abs(values), hn::Set(kFloats, kMaxHalf)), hn::NaN(kFloats), values);
#endif
}

}  // namespace vkserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
