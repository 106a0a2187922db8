#pragma once

// The integer codes of 32 columns, taken out of a file's bit fields four at a time.

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/quant/blocks.h"
#include "engine/quant/tiles.h"

namespace vkserve::quant {

/// A byte for each column, in column order: word q is quad q.
using Codes = std::array<uint32_t, kBlockColumns / 4>;

inline constexpr uint32_t kEachByte = 0x01010101;

/// Of each byte, `width` bits from bit `first` up.
inline Codes bit_field(const Bytes<32>& bytes, uint32_t first, uint32_t width) {
    auto codes = std::bit_cast<Codes>(bytes);
    for (uint32_t& quad : codes) quad = (quad >> first) & (((1U << width) - 1) * kEachByte);
    return codes;
}

/// All the low nibbles, then all the high ones.
inline Codes split_nibbles(const Bytes<16>& bytes) {
    const auto words = std::bit_cast<std::array<uint32_t, 4>>(bytes);
    Codes codes;
    for (size_t i = 0; i < 4; ++i) {
        codes[i] = words[i] & (0xF * kEachByte);
        codes[i + 4] = (words[i] >> 4) & (0xF * kEachByte);
    }
    return codes;
}

/// Puts `high` above the four bits of `nibbles`.
inline Codes join(Codes nibbles, const Codes& high) {
    for (size_t i = 0; i < nibbles.size(); ++i) nibbles[i] |= high[i] << 4;
    return nibbles;
}

/// Calls visit(block, group, values of that group) for every group of a run of blocks.
template <typename Block, uint32_t Groups = 1>
void for_each_group(const std::byte* data, std::span<float> values, auto visit) {
    const auto* blocks = reinterpret_cast<const Block*>(data);
    for (size_t i = 0; i < values.size() / kBlockColumns; ++i) {
        visit(blocks[i / Groups], i % Groups, &values[i * kBlockColumns]);
    }
}

/// values = scale * (code - zero)
inline void scale_codes(const Codes& codes, float scale, int zero, float* values) {
    const auto bytes = std::bit_cast<Bytes<32>>(codes);
    for (size_t i = 0; i < bytes.size(); ++i) values[i] = scale * static_cast<float>(bytes[i] - zero);
}

/// The values of one group of a Q4_K or Q5_K block.
inline void scale_codes(const Codes& codes, const KScales& scales, uint32_t group, float* values) {
    const float scale = scales.d.value() * static_cast<float>(scales.scales()[group]);
    const float min = scales.dmin.value() * static_cast<float>(scales.mins()[group]);
    const auto bytes = std::bit_cast<Bytes<32>>(codes);
    for (size_t i = 0; i < bytes.size(); ++i) values[i] = scale * static_cast<float>(bytes[i]) - min;
}

}  // namespace vkserve::quant
