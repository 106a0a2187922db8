#pragma once

#include <cstdint>

namespace vkserve {

/// An index into a model's vocabulary.
using Token = int32_t;

/// Positions in one page of the KV cache.
inline constexpr uint32_t kPageTokens = 16;

}  // namespace vkserve
