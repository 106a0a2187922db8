#include "engine/ops/cache.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <tuple>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/half.h"
#include "engine/base/utf8.h"

namespace vkserve::ops {
namespace {

constexpr uint16_t kNarrowNan = 0x7FFF;  // as a half and as a bfloat
constexpr float kMaxBfloat = bfloat_to_float(0x7F7F);
constexpr float kLeastScale = 1e-30F;    // zero as a half, and its inverse is still finite
constexpr uint32_t kHadamardBound = 64;  // wider blocks gain nothing: see docs/models.md

template <typename T>
T read(const std::byte* array, size_t index) {
    T value;
    std::memcpy(&value, array + index * sizeof(T), sizeof(T));
    return value;
}

template <typename T>
void write(std::byte* array, size_t index, T value) {
    std::memcpy(array + index * sizeof(T), &value, sizeof(T));
}

void check_inside(const CacheLayout& layout, size_t bytes, uint64_t cell) {
    if (cell / kPageTokens >= bytes / layout.slab_bytes()) fail("cell {} is outside a cache of {} bytes", cell, bytes);
}

uint16_t narrow(CacheType type, float value) {
    if (!std::isfinite(value)) return kNarrowNan;
    if (type == CacheType::kF16) return float_to_half_saturating(value);
    return float_to_bfloat(std::clamp(value, -kMaxBfloat, kMaxBfloat));
}

float saturated(float value) { return std::isfinite(value) ? std::clamp(value, -kMaxQuantized, kMaxQuantized) : 0; }

/// Q8_0 gives the largest magnitude the code 127 or -127. Q4_0 gives it -8 whatever its sign; of equals, the first.
float scale_for(CacheType type, std::span<const float> block) {
    float extreme = 0;
    for (const float value : block) {
        if (std::abs(saturated(value)) > std::abs(extreme)) extreme = saturated(value);
    }
    return type == CacheType::kQ8 ? std::abs(extreme) / 127 : extreme / -8;
}

uint32_t code_for(CacheType type, float steps) {
    return static_cast<uint32_t>(type == CacheType::kQ8 ? std::round(steps) + 128 : std::min(steps + 8.5F, 15.0F));
}

/// Returns the scale.
uint16_t encode_block(const CacheLayout& layout, std::span<const float> block, std::byte* codes) {
    const float scale = scale_for(layout.type, block);
    const float inverse = std::abs(scale) < kLeastScale ? 0 : 1 / scale;
    const uint32_t in_word = 32 / layout.code_bits();
    for (uint32_t first = 0; first < kCacheBlock; first += in_word) {
        uint32_t word = 0;
        for (uint32_t i = first; i < first + in_word; ++i) {
            word |= code_for(layout.type, saturated(block[i]) * inverse) << layout.code_shift(i);
        }
        write(codes, first / in_word, word);
    }
    return std::ranges::all_of(block, [](float value) { return std::isfinite(value); }) ? float_to_half(scale)
                                                                                        : kNarrowNan;
}

}  // namespace

CacheType parse_cache_type(std::string_view name) {
    const auto* found = std::ranges::find(kCacheTypeNames, name);
    if (found == kCacheTypeNames.end()) {
        fail("takes one of {}, not '{}'", fmt::join(kCacheTypeNames, ", "), printable(name));
    }
    return static_cast<CacheType>(found - kCacheTypeNames.begin());
}

uint32_t hadamard_block(CacheType type, uint32_t head_size) {
    return quantized(type) ? std::min(1U << std::countr_zero(head_size), kHadamardBound) : 1;
}

void hadamard(std::span<float> values, uint32_t block) {
    if (block == 1) return;
    for (size_t stride = 1; stride < block; stride *= 2) {
        for (size_t first = 0; first < values.size(); first += 2 * stride) {
            for (size_t i = first; i < first + stride; ++i) {
                float& low = values[i];
                float& high = values[i + stride];
                std::tie(low, high) = std::pair(low + high, low - high);
            }
        }
    }
    const float factor = 1 / std::sqrt(static_cast<float>(block));
    for (float& value : values) value *= factor;
}

void CacheLayout::encode(std::span<const float> head, std::span<std::byte> cache, uint64_t cell) const {
    check_inside(*this, cache.size(), cell);
    std::byte* codes = &cache[codes_of(cell)];
    if (!quantized(type)) {
        for (uint32_t i = 0; i < head_size; ++i) write(codes, i, narrow(type, head[i]));
        return;
    }
    for (uint32_t first = 0; first < head_size; first += kCacheBlock) {
        const uint16_t scale = encode_block(*this, head.subspan(first, kCacheBlock), codes + first * code_bits() / 8);
        write(&cache[scales_of(cell)], first / kCacheBlock, scale);
    }
}

void CacheLayout::decode(std::span<const std::byte> cache, uint64_t cell, std::span<float> head) const {
    check_inside(*this, cache.size(), cell);
    const std::byte* codes = &cache[codes_of(cell)];
    if (!quantized(type)) {
        for (uint32_t i = 0; i < head_size; ++i) {
            const auto bits = read<uint16_t>(codes, i);
            head[i] = type == CacheType::kF16 ? half_to_float(bits) : bfloat_to_float(bits);
        }
        return;
    }
    const uint32_t levels = 1U << code_bits();
    for (uint32_t i = 0; i < head_size; ++i) {
        const uint32_t code = (read<uint32_t>(codes, i * code_bits() / 32) >> code_shift(i)) & (levels - 1);
        const float scale = half_to_float(read<uint16_t>(&cache[scales_of(cell)], i / kCacheBlock));
        head[i] = scale * (static_cast<float>(code) - static_cast<float>(levels) / 2);
    }
}

}  // namespace vkserve::ops
