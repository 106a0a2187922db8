#pragma once

// Writers for the planes that tiles.h describes.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

#include "engine/quant/codes.h"
#include "engine/quant/tiles.h"

namespace vkserve::quant {

template <size_t N>
using Words = std::array<uint32_t, N>;

/// [index / Run][row of the tile][index % Run]
template <typename Entry, size_t Run = kStripeBlocks>
class Plane {
public:
    /// Takes its place at `cursor`, and moves that on to the next plane.
    Plane(std::byte*& cursor, size_t entries) : start_(cursor) {
        cursor += round_up(entries, Run) * kTileRows * sizeof(Entry);
    }

    void put(size_t index, uint32_t row, const Entry& entry) const {
        std::memcpy(start_ + ((index / Run * kTileRows + row) * Run + index % Run) * sizeof(Entry), &entry,
                    sizeof(Entry));
    }

private:
    std::byte* start_;
};

/// With an entry for several blocks.
template <typename Entry>
using SuperPlane = Plane<Entry, 1>;

/// Calls visit(block, its index in the row, row), nearly in the order in which the planes are laid out.
template <typename Block>
void for_each_block(const std::byte* rows, uint32_t row_count, size_t blocks_per_row, auto visit) {
    const auto* blocks = reinterpret_cast<const Block*>(rows);
    for (size_t index = 0; index < blocks_per_row; ++index) {
        for (uint32_t row = 0; row < row_count; ++row) visit(blocks[row * blocks_per_row + index], index, row);
    }
}

/// Calls visit(block, group of the block, the group's index in the row, row), for blocks of several groups.
template <typename Block, uint32_t Groups = kGroupsPerKBlock>
void for_each_group(const std::byte* rows, uint32_t row_count, size_t groups_per_row, auto visit) {
    for_each_block<Block>(rows, row_count, groups_per_row / Groups,
                          [&](const Block& block, size_t index, uint32_t row) {
                              for (uint32_t j = 0; j < Groups; ++j) visit(block, j, index * Groups + j, row);
                          });
}

/// Bytes c0 c1 c2 c3 to c0 c2 c1 c3.
constexpr uint32_t tile_order(uint32_t quad) {
    return (quad & 0xFF0000FF) | ((quad >> 8) & 0xFF00) | ((quad << 8) & 0xFF0000);
}

/// `Width` bits of each code from bit `First` up, with as many successive quads in a word as fit.
template <uint32_t First, uint32_t Width>
inline Words<Width> pack_bits(const Codes& codes) {
    constexpr uint32_t kQuadsPerWord = 8 / Width;
    constexpr uint32_t kMask = ((1U << Width) - 1) * kEachByte;
    Words<Width> words{};
#pragma GCC unroll 8
    for (uint32_t quad = 0; quad < 8; ++quad) {
        words[quad / kQuadsPerWord] |= ((codes[quad] >> First) & kMask) << (quad % kQuadsPerWord * Width);
    }
    for (uint32_t& word : words) word = tile_order(word);
    return words;
}

inline Words<4> nibbles_entry(const Codes& codes) { return pack_bits<0, 4>(codes); }
inline Words<1> fifth_bits_entry(const Codes& codes) { return pack_bits<4, 1>(codes); }
inline Words<2> top_pairs_entry(const Codes& codes) { return pack_bits<4, 2>(codes); }

/// A half, and six bits for each of 8 blocks.
inline Words<2> six_bits_entry(Half scale, const Bytes<8>& fields) {
    Words<2> entry{uint32_t{scale.bytes[0]} << 24, uint32_t{scale.bytes[1]} << 24};
    for (uint32_t j = 0; j < fields.size(); ++j) entry[j / 4] |= uint32_t{fields[j]} << (j % 4 * 6);
    return entry;
}

inline Words<4> k_scales_entry(const KScales& packed) {
    const auto scales = std::bit_cast<uint64_t>(packed.scales());
    const Bytes<8> mins = packed.mins();
    const uint64_t bytes = scales | ((std::bit_cast<uint64_t>(mins) & 0x0303030303030303) << 6);
    uint32_t nibbles = 0;
    for (uint32_t j = 0; j < kGroupsPerKBlock; ++j) nibbles |= (uint32_t{mins[j]} >> 2) << (4 * j);
    return {packed.d.bits() | (uint32_t{packed.dmin.bits()} << 16), static_cast<uint32_t>(bytes),
            static_cast<uint32_t>(bytes >> 32), nibbles};
}

/// The largest magnitude among floats of any width. Without the sign their bits order as integers, NaNs last.
template <typename Bits, float (*Widen)(Bits)>
class Largest {
public:
    void add(Bits bits) { bits_ = std::max<Bits>(bits_, bits & (std::numeric_limits<Bits>::max() >> 1)); }

    /// Infinity if any was not finite.
    [[nodiscard]] float value() const {
        return std::isfinite(Widen(bits_)) ? Widen(bits_) : std::numeric_limits<float>::infinity();
    }

private:
    Bits bits_ = 0;
};

using LargestHalf = Largest<uint16_t, half_to_float>;

/// Writes the super-scale plane, at `cursor`, for blocks of `Groups` groups. Returns the largest magnitude in it.
template <typename Block, uint32_t Groups = kGroupsPerKBlock>
float put_super_scales(const std::byte* rows, uint32_t row_count, size_t groups_per_row, std::byte* cursor) {
    const SuperPlane<Half> scales(cursor, groups_per_row / Groups);
    LargestHalf largest;
    for_each_block<Block>(rows, row_count, groups_per_row / Groups,
                          [&](const Block& block, size_t index, uint32_t row) {
                              scales.put(index, row, block.scale);
                              largest.add(block.scale.bits());
                          });
    return largest.value();
}

/// Bounds the values of Q4_K or Q5_K blocks.
class KBound {
public:
    void add(const KScales& scales) {
        d_.add(scales.d.bits());
        dmin_.add(scales.dmin.bits());
    }
    [[nodiscard]] float value(float largest_code) const { return 63 * (d_.value() * largest_code + dmin_.value()); }

private:
    LargestHalf d_;
    LargestHalf dmin_;
};

}  // namespace vkserve::quant
