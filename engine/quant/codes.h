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

/// Entry b has bit i of b at the bottom of byte i.
inline constexpr auto kSpreadBits = [] {
    std::array<uint64_t, 256> table{};
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
        for (uint32_t i = 0; i < 8; ++i) table[byte] |= uint64_t{(byte >> i) & 1} << (8 * i);
    }
    return table;
}();

/// Bit i is the code of column i.
inline Codes spread_bits(const Bytes<4>& bits) {
    const auto& [a, b, c, d] = bits;
    return std::bit_cast<Codes>(std::array{kSpreadBits[a], kSpreadBits[b], kSpreadBits[c], kSpreadBits[d]});
}

/// Puts `high` above the `width` bits of `low`.
inline Codes join(Codes low, const Codes& high, uint32_t width = 4) {
    for (size_t i = 0; i < low.size(); ++i) low[i] |= high[i] << width;
    return low;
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

/// The same, with one scale for the first 16 columns and one for the last.
inline void scale_halves(const Codes& codes, std::array<float, 2> scales, int zero, float* values) {
    const auto bytes = std::bit_cast<std::array<Bytes<16>, 2>>(codes);
    for (size_t half = 0; half < 2; ++half) {
        for (size_t i = 0; i < 16; ++i)
            values[16 * half + i] = scales[half] * static_cast<float>(bytes[half][i] - zero);
    }
}

/// values = scale * code - minimum
inline void scale_and_subtract(const Codes& codes, float scale, float minimum, float* values) {
    const auto bytes = std::bit_cast<Bytes<32>>(codes);
    for (size_t i = 0; i < bytes.size(); ++i) values[i] = scale * static_cast<float>(bytes[i]) - minimum;
}

/// The values of one group of a Q4_K or Q5_K block.
inline void scale_k_codes(const Codes& codes, const KScales& scales, uint32_t group, float* values) {
    scale_and_subtract(codes, scales.d.value() * static_cast<float>(scales.scales()[group]),
                       scales.dmin.value() * static_cast<float>(scales.mins()[group]), values);
}

template <typename Block>
Block& block_at(std::byte* bytes) {
    return *reinterpret_cast<Block*>(bytes);
}

/// Format::invent for a block with one scale, at which `Unit` makes the values whole.
template <typename Block, int Unit = 1>
void set_scale(std::byte* block, float scale, bool /*exact*/) {
    block_at<Block>(block).scale = Half::of(Unit * scale);
}

/// Format::invent for Q4_K and Q5_K.
template <typename Block, int MiddleCode>
void set_k_scales(std::byte* block, float scale, bool /*exact*/) {
    KScales& scales = block_at<Block>(block).scales;
    scales.d = Half::of(scale);
    scales.dmin = Half::of(MiddleCode * scale);
}

}  // namespace vkserve::quant
