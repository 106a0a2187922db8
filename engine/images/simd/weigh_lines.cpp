#include "engine/cpu/simd/targets.h"
#include "engine/images/taps.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/images/simd/weigh_lines.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace vkserve::images::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

void weigh_lines(const uint8_t* const* lines, std::span<const int32_t> weights, std::span<uint8_t> out) {
    const hn::CappedTag<int32_t, kLineMultiple / 4> ints;
    const hn::Rebind<uint8_t, decltype(ints)> bytes;
    const size_t lanes = hn::Lanes(ints);
    for (size_t i = 0; i < out.size(); i += 4 * lanes) {
        auto a = hn::Set(ints, 1 << (kWeightBits - 1));
        auto b = a;
        auto c = a;
        auto d = a;
        for (size_t tap = 0; tap < weights.size(); ++tap) {
            const auto weight = hn::Set(ints, weights[tap]);
            const uint8_t* line = lines[tap] + i;
            a = hn::MulAdd(hn::PromoteTo(ints, hn::LoadU(bytes, line)), weight, a);
            b = hn::MulAdd(hn::PromoteTo(ints, hn::LoadU(bytes, line + lanes)), weight, b);
            c = hn::MulAdd(hn::PromoteTo(ints, hn::LoadU(bytes, line + 2 * lanes)), weight, c);
            d = hn::MulAdd(hn::PromoteTo(ints, hn::LoadU(bytes, line + 3 * lanes)), weight, d);
        }
        const hn::Repartition<int16_t, decltype(ints)> shorts;
        const hn::Repartition<uint8_t, decltype(ints)> packed;
        const auto ab = hn::OrderedDemote2To(shorts, hn::ShiftRight<kWeightBits>(a), hn::ShiftRight<kWeightBits>(b));
        const auto cd = hn::OrderedDemote2To(shorts, hn::ShiftRight<kWeightBits>(c), hn::ShiftRight<kWeightBits>(d));
        hn::StoreU(hn::OrderedDemote2To(packed, ab, cd), packed, &out[i]);
    }
}

}  // namespace
}  // namespace vkserve::images::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vkserve::images {

HWY_EXPORT(weigh_lines);
void weigh_lines(const uint8_t* const* lines, std::span<const int32_t> weights, std::span<uint8_t> out) {
    HWY_DYNAMIC_DISPATCH(weigh_lines)(lines, weights, out);
}

}  // namespace vkserve::images
#endif
