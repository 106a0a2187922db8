#pragma once

// Several times what any published model has, and small enough that products of sizes cannot overflow.

#include <cstdint>

namespace vkserve::models {

inline constexpr uint32_t kMaxLayers = 1024;
inline constexpr uint32_t kMaxWidth = 1U << 16;
inline constexpr uint32_t kMaxFfnWidth = 1U << 18;
inline constexpr uint32_t kMaxHeads = 1024;
inline constexpr uint32_t kMaxVocabulary = 1U << 21;
inline constexpr uint32_t kMaxContext = 1U << 26;
inline constexpr uint32_t kMaxExpertsUsed = 64;
inline constexpr uint32_t kMaxAdapterRank = 1024;

inline constexpr uint32_t kMaxImageWidth = 1U << 13;
inline constexpr uint32_t kMaxImagePatches = 1U << 16;  // in a tile
inline constexpr uint32_t kMaxTileSide = 4096;          // in pixels
inline constexpr uint32_t kMaxPatchSide = 64;
inline constexpr uint32_t kMaxMerge = 8;

}  // namespace vkserve::models
