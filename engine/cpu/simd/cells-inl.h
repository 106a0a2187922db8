// Reads the KV cache. Highway includes this once for each instruction set.

#if defined(VKSERVE_CELLS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef VKSERVE_CELLS_INL_H
#undef VKSERVE_CELLS_INL_H
#else
#define VKSERVE_CELLS_INL_H
#endif

#include "engine/cpu/simd/lanes-inl.h"
#include "engine/ops/cache.h"

HWY_BEFORE_NAMESPACE();
namespace vkserve::cpu::HWY_NAMESPACE {

/// One cell of the cache, read a vector at a time.
template <ops::CacheType Type>
class Cell {
public:
    HWY_INLINE Cell(const std::byte* slab, uint32_t head_size, size_t index)
        : codes_(slab + ops::CacheLayout{Type, head_size}.codes_of(index)),
          scales_(slab + ops::CacheLayout{Type, head_size}.scales_of(index)) {}

    /// The values from `first` on, a multiple of kLanes, of which the head has `left`.
    [[nodiscard]] HWY_INLINE Vector at(size_t first, size_t left) const {
        if constexpr (quantized(Type)) {
            const uint16_t scale = reinterpret_cast<const uint16_t*>(scales_)[first / ops::kCacheBlock];
            const auto centred = hn::Sub(codes_at(first), hn::Set(kTag<int32_t>, 1 << (kLayout.code_bits() - 1)));
            return hn::Mul(hn::ConvertTo(kFloats, centred), widen_halves(hn::Set(kTag<uint16_t>, scale)));
        } else {
            const uint16_t* from = reinterpret_cast<const uint16_t*>(codes_) + first;
            const auto bits =
                HWY_LIKELY(left >= kLanes) ? hn::LoadU(kTag<uint16_t>, from) : hn::LoadN(kTag<uint16_t>, from, left);
            if constexpr (Type == ops::CacheType::kF16) return widen_halves(bits);
            return hn::PromoteTo(kFloats, hn::BitCast(kTag<hwy::bfloat16_t>, bits));
        }
    }

private:
    static constexpr ops::CacheLayout kLayout{Type, ops::kCacheBlock};
    static constexpr auto kShifts = [] {
        std::array<int32_t, ops::kCacheBlock> shifts{};
        for (uint32_t i = 0; i < shifts.size(); ++i) shifts[i] = static_cast<int32_t>(kLayout.code_shift(i));
        return shifts;
    }();

    [[nodiscard]] HWY_INLINE auto codes_at(size_t first) const {
        if constexpr (Type == ops::CacheType::kQ8) {
            const auto bytes = hn::LoadU(kTag<uint8_t>, reinterpret_cast<const uint8_t*>(codes_) + first);
            return hn::Per4LaneBlockShuffle<3, 1, 2, 0>(hn::PromoteTo(kInts, bytes));
        } else {
            const int32_t* words = reinterpret_cast<const int32_t*>(codes_) + first / 8;
            auto spread = hn::Set(kInts, words[0]);
            if constexpr (kLanes > 8) spread = hn::IfThenElse(hn::FirstN(kInts, 8), spread, hn::Set(kInts, words[1]));
            return hn::And(hn::Shr(spread, hn::LoadU(kInts, &kShifts[first % 8])), hn::Set(kInts, 0xF));
        }
    }

    const std::byte* codes_;
    const std::byte* scales_;
};

}  // namespace vkserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
