// 16-bit integers: rounding to them, and sums of their products. Highway includes this once for each instruction set.

#if defined(VKSERVE_SHORTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef VKSERVE_SHORTS_INL_H
#undef VKSERVE_SHORTS_INL_H
#else
#define VKSERVE_SHORTS_INL_H
#endif

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <span>

#include "engine/cpu/integer_kernels.h"
#include "engine/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vkserve::cpu::HWY_NAMESPACE {

constexpr hn::Repartition<int16_t, Floats> kShorts;
using Shorts = hn::Vec<decltype(kShorts)>;

/// The codes of as many columns as a vector has bytes.
struct SplitCodes {
    Shorts even;
    Shorts odd;
};
constexpr size_t kSplitColumns = 4 * kLanes;

/// Powers of two, and each other's inverse.
struct Scaling {
    float up;
    float down;
};

/// The largest factor that leaves a magnitude within 16 bits. If the magnitude is not finite, the way down is NaN.
HWY_INLINE Scaling scaling_to_fit(float magnitude) {
    constexpr uint32_t kCodeBits = 15;
    constexpr uint32_t kLeastExponent = 16;  // keeps both factors normal
    const uint32_t exponent = std::max(std::bit_cast<uint32_t>(magnitude) >> 23 & 0xFF, kLeastExponent);
    if (exponent == 0xFF) return {0, std::numeric_limits<float>::quiet_NaN()};
    const uint32_t down = exponent + 1 - kCodeBits;
    return {std::bit_cast<float>((254 - down) << 23), std::bit_cast<float>(down << 23)};
}

/// Makes the codes as large as both 16 bits and the bound on their squares allow. Takes whole runs.
HWY_INLINE Scaling scaling_of(std::span<const float> values) {
    Ints magnitudes = hn::Zero(kInts);  // as integers, they keep their order and NaN comes last
    for (size_t i = 0; i < values.size(); i += kLanes) {
        magnitudes = hn::Max(magnitudes, hn::BitCast(kInts, hn::Abs(hn::LoadU(kFloats, &values[i]))));
    }
    const auto largest = std::bit_cast<float>(hn::ReduceMax(kInts, magnitudes));
    const Scaling first = scaling_to_fit(largest);  // after which no square leaves the range of floats

    Vector squares = hn::Zero(kFloats);
    for (size_t i = 0; i < values.size(); i += kSplitColumns) {
        Vector part = hn::Zero(kFloats);
        HWY_UNROLL(4)
        for (size_t column = 0; column < kSplitColumns; column += kLanes) {
            const Vector x = hn::Mul(hn::LoadU(kFloats, &values[i + column]), hn::Set(kFloats, first.up));
            part = hn::MulAdd(x, x, part);
        }
        squares = hn::Add(squares, part);
    }
    constexpr float kMargin = 1.001F;     // for rounding, which adds up to a half to each code
    constexpr float kNoGrowth = 0x1p14F;  // what scaling_to_fit() leaves as it is
    const float root = std::sqrt(hn::ReduceSum(kFloats, squares) / 2);  // below 2^15 if the squares are below 2^31
    const Scaling second = scaling_to_fit(kMargin * std::max({kNoGrowth, root, largest * first.up}));
    return {first.up * second.up, first.down * second.down};
}

/// Adding this rounds a float to a whole number, and leaves that in its low bits.
constexpr float kRounder = 0x1.8p23F;

/// Rounds `factor` times the kSplitColumns values from `column` on, and stores them among a span's codes. They must
/// fit.
HWY_INLINE SplitCodes round_columns(const float* values, size_t column, float factor, int16_t* codes) {
    const auto rounded = [&](size_t vector) {
        const Vector x = hn::LoadU(kFloats, values + column + vector * kLanes);
        return hn::BitCast(kShorts, hn::MulAdd(x, hn::Set(kFloats, factor), hn::Set(kFloats, kRounder)));
    };
    const Shorts lower = hn::ConcatEven(kShorts, rounded(1), rounded(0));
    const Shorts upper = hn::ConcatEven(kShorts, rounded(3), rounded(2));
    const SplitCodes split{hn::ConcatEven(kShorts, upper, lower), hn::ConcatOdd(kShorts, upper, lower)};
    hn::Store(split.even, kShorts, codes + place_of(column));
    hn::Store(split.odd, kShorts, codes + place_of(column + 1));
    return split;
}

/// Lane i sums the products of lanes 2i and 2i + 1.
class PairSums {
public:
    HWY_INLINE PairSums() : first_(hn::Zero(kInts)), second_(first_) {}

    HWY_INLINE void add(Shorts a, Shorts b) {
#if HWY_TARGET == HWY_AVX3_DL && HWY_COMPILER_GCC_ACTUAL
        // Around the intrinsic, GCC copies a loop's sums from register to register twice in each turn.
        auto sums = first_.raw;
        asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a.raw), "v"(b.raw));
        first_ = Ints{sums};
#else
        first_ = hn::ReorderWidenMulAccumulate(kInts, a, b, first_, second_);
#endif
    }

    [[nodiscard]] HWY_INLINE Vector total() const {
        return hn::ConvertTo(kFloats, hn::RearrangeToOddPlusEven(first_, second_));
    }

private:
    Ints first_;
    Ints second_;  // unused on x86
};

}  // namespace vkserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
