#pragma once

#include <limits>

namespace vkserve::ops {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

}  // namespace vkserve::ops
