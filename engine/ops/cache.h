#pragma once

// How keys and values are stored. shaders/attention/cache.glsl mirrors this.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "engine/base/integers.h"
#include "engine/base/token.h"

namespace vkserve::ops {

/// Every type keeps a value that is not finite as NaN (a quantized one, its whole block), and saturates the others.
enum class CacheType : uint8_t {
    kF16,
    kBf16,
    kQ8,  // GGUF's Q8_0: value = scale * (code - 128), with a byte for each code
    kQ4,  // GGUF's Q4_0: value = scale * (code - 8), with 4 bits for each code
};

/// By CacheType, as -ctk and -ctv spell them.
inline constexpr std::array<std::string_view, 4> kCacheTypeNames{"f16", "bf16", "q8_0", "q4_0"};

constexpr std::string_view name_of(CacheType type) { return kCacheTypeNames.at(static_cast<size_t>(type)); }
constexpr bool quantized(CacheType type) { return type == CacheType::kQ8 || type == CacheType::kQ4; }

/// Fails with the words "takes one of ...", which follow a flag's name.
CacheType parse_cache_type(std::string_view name);

struct CacheTypes {
    CacheType keys = CacheType::kF16;
    CacheType values = CacheType::kF16;

    bool operator==(const CacheTypes&) const = default;
};

inline constexpr uint32_t kCacheBlock = 32;  // values that share a scale

/// Where the quantized types saturate: 127 * 512, so that a scale times a code is within the range of a half.
inline constexpr float kMaxQuantized = 65024;

/// The size of the blocks in which a head goes through ops::Hadamard on its way into a cache of this type. That spreads
/// an outlier, which would otherwise take the range of its whole block. 1, which changes nothing, unless quantized.
uint32_t hadamard_block(CacheType type, uint32_t head_size);

/// ops::Hadamard, in single precision.
void hadamard(std::span<float> values, uint32_t block);

/// The keys, or the values, of a layer. A *cell* is one KV head at one position, and cells are numbered
/// (page * KV heads + KV head) * kPageTokens + position in the page. Each kPageTokens cells make a *slab*:
///
///     codes   u32 [kPageTokens][code_bytes() / 4]
///     scales  f16 [kPageTokens][scale_bytes() / 2]   for the quantized types
///
/// A word of codes holds consecutive values: the even ones in its low half and the odd ones in its high half, each
/// from the lowest bits up. One shift and one mask thus give two neighbours, in place for a pair of halves.
struct CacheLayout {
    CacheType type;
    uint32_t head_size;  // even; a multiple of kCacheBlock for the quantized types

    [[nodiscard]] constexpr uint32_t code_bits() const {
        if (!quantized(type)) return 16;
        return type == CacheType::kQ8 ? 8 : 4;
    }

    /// Where a value's code starts in its word.
    [[nodiscard]] constexpr uint32_t code_shift(uint32_t index) const {
        return index % 2 * 16 + index / 2 * code_bits() % 16;
    }

    // Of one cell. Its scales are padded to whole words, since a baseline shader can store nothing smaller.
    [[nodiscard]] constexpr uint32_t code_bytes() const { return head_size * code_bits() / 8; }
    [[nodiscard]] constexpr uint32_t scale_bytes() const {
        return quantized(type) ? ceil_div(head_size, 2 * kCacheBlock) * 4 : 0;
    }
    [[nodiscard]] constexpr uint64_t cell_bytes() const { return code_bytes() + scale_bytes(); }
    [[nodiscard]] constexpr uint64_t slab_bytes() const { return kPageTokens * cell_bytes(); }

    // Offsets in bytes.
    [[nodiscard]] constexpr uint64_t codes_of(uint64_t cell) const {
        return cell / kPageTokens * slab_bytes() + cell % kPageTokens * code_bytes();
    }
    [[nodiscard]] constexpr uint64_t scales_of(uint64_t cell) const {
        return cell / kPageTokens * slab_bytes() + kPageTokens * code_bytes() + cell % kPageTokens * scale_bytes();
    }

    /// `head` has head_size values. Both fail if the cell is outside `cache`.
    void encode(std::span<const float> head, std::span<std::byte> cache, uint64_t cell) const;
    void decode(std::span<const std::byte> cache, uint64_t cell, std::span<float> head) const;
};

}  // namespace vkserve::ops
