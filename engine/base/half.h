#pragma once

// 16-bit floats, held as their bits: IEEE halves and bfloats. Narrowing rounds to nearest, ties to even.

#include <algorithm>
#include <bit>
#include <cstdint>

namespace vkserve {

inline constexpr float kMaxHalf = 65504;

constexpr float half_to_float(uint16_t half) {
    const uint32_t sign = (half & 0x8000U) << 16;
    const uint32_t magnitude = half & 0x7FFFU;
    if (magnitude < 0x0400) {  // subnormal: a count of 2^-24
        return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
    }
    const uint32_t exponent_shift = magnitude < 0x7C00 ? 127 - 15 : 255 - 31;
    return std::bit_cast<float>(sign | ((magnitude << 13) + (exponent_shift << 23)));
}

namespace detail {
/// bits / 2^shift, to nearest, ties to even.
constexpr uint32_t shift_rounding(uint32_t bits, uint32_t shift) {
    return (bits + (1U << (shift - 1)) - 1 + ((bits >> shift) & 1)) >> shift;
}
}  // namespace detail

/// What is too large becomes infinite.
constexpr uint16_t float_to_half(float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = bits & 0x7FFFFFFF;
    const uint32_t exponent = magnitude >> 23;
    uint32_t half = 0;
    if (magnitude > 0x7F800000) {
        half = 0x7E00;
    } else if (exponent >= 127 - 14) {
        half = std::min(detail::shift_rounding(magnitude - ((127U - 15) << 23), 13), 0x7C00U);
    } else if (exponent >= 127 - 25) {
        half = detail::shift_rounding((magnitude & 0x7FFFFF) | 0x800000, 126 - exponent);
    }
    return static_cast<uint16_t>(((bits >> 16) & 0x8000) | half);
}

/// What is too large, infinity included, becomes the largest half. NaN stays NaN.
constexpr uint16_t float_to_half_saturating(float value) {
    return float_to_half(std::clamp(value, -kMaxHalf, kMaxHalf));
}

constexpr float bfloat_to_float(uint16_t bfloat) { return std::bit_cast<float>(uint32_t{bfloat} << 16); }

constexpr uint16_t float_to_bfloat(float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const bool is_nan = (bits & 0x7FFFFFFF) > 0x7F800000;
    return static_cast<uint16_t>(is_nan ? (bits >> 16) | 0x40 : detail::shift_rounding(bits, 16));
}

}  // namespace vkserve
