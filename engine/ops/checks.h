#pragma once

// For the check() of an op. `what` names the operand, as in "SoftMax::mask".

#include <fmt/ranges.h>

#include <cmath>
#include <initializer_list>
#include <string_view>

#include "engine/base/error.h"
#include "engine/ops/operands.h"

namespace vkserve::ops {

/// Shaders keep offsets in 32 bits, which some drivers take as signed.
inline constexpr double kMaxOperandBytes = 0x1p31;

/// `bytes` is a double, so that no product of sizes can wrap.
inline void expect_bytes(std::string_view what, Region region, double bytes) {
    if (bytes > kMaxOperandBytes) fail("{} would take {:.0f} bytes, and the limit is 2 GiB", what, bytes);
    if (bytes > static_cast<double>(region.bytes)) fail("{} has {} bytes, but needs {:.0f}", what, region.bytes, bytes);
}

/// The region must hold an array of 4-byte values with these sizes, none of which is 0.
inline void expect_array(std::string_view what, Region region, std::initializer_list<uint32_t> sizes) {
    double bytes = 4;
    for (const uint32_t size : sizes) bytes *= size;
    if (bytes == 0) fail("{} has a size of 0: [{}]", what, fmt::join(sizes, "]["));
    expect_bytes(what, region, bytes);
}

inline void expect_array_or_none(std::string_view what, Region region, std::initializer_list<uint32_t> sizes) {
    if (!region.empty()) expect_array(what, region, sizes);
}

inline void expect_range(std::string_view what, uint32_t value, uint32_t least, uint32_t most) {
    if (value < least || value > most) fail("{} is {}, but must be from {} to {}", what, value, least, most);
}

/// 0 stands for no cap.
inline void expect_soft_cap(std::string_view op, float cap) {
    if (cap < 0 || (cap != 0 && !std::isnormal(cap))) {
        fail("{}: the soft cap must be positive and finite, not {}", op, cap);
    }
}

inline void expect_multiple(std::string_view what, uint64_t value, std::string_view of_what, uint64_t divisor) {
    if (value == 0 || divisor == 0 || value % divisor != 0) {
        fail("{} is {}, but must be a positive multiple of {}, {}", what, value, of_what, divisor);
    }
}

}  // namespace vkserve::ops
