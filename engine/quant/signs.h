#pragma once

// For the IQ2 and IQ3 formats, in which value = scale * (2 * factor + 1) * magnitude * sign. A factor has 4 bits, and
// the magnitudes come from a codebook. Eight columns are an *octet*.

#include "engine/quant/codebooks.h"
#include "engine/quant/planes.h"

namespace vkserve::quant {

/// A byte for each octet, in which bit i makes column i negative.
using Signs = Bytes<4>;

/// Most of the formats store seven signs of an octet, and keep the number of minuses even.
inline uint8_t with_parity(uint32_t seven_bits) {
    uint32_t parity = seven_bits & 0x7F;
    for (const uint32_t shift : {1, 2, 4}) parity ^= parity << shift;
    return (seven_bits & 0x7F) | (parity & 0x80);
}

/// From a word with seven bits for each octet.
inline Signs unpack_signs(uint32_t word) {
    return {with_parity(word), with_parity(word >> 7), with_parity(word >> 14), with_parity(word >> 21)};
}

inline constexpr uint32_t kSignedZero = 64;  // above every magnitude

/// `factors` has a nibble for the first 16 columns and one for the last.
inline void scale_magnitudes(Codes magnitudes, const Signs& signs, float scale, uint32_t factors, float* values) {
    const Codes minus = spread_bits(signs);
    for (size_t i = 0; i < magnitudes.size(); ++i) {
        magnitudes[i] = ((magnitudes[i] + kSignedZero * kEachByte) ^ (minus[i] * 0x7F)) + minus[i];
    }
    const auto times = [&](uint32_t factor) { return scale * static_cast<float>(2 * factor + 1); };
    scale_halves(magnitudes, {times(factors & 15), times(factors >> 4)}, kSignedZero, values);
}

/// Bit o of each byte is for the first quad of octet o, and bit 4 + o for the second.
inline uint32_t signs_entry(const Signs& signs) {
    uint32_t entry = 0;
    for (uint32_t octet = 0; octet < signs.size(); ++octet) {
        const uint64_t spread = kSpreadBits[signs[octet]];
        entry |= static_cast<uint32_t>(spread | (spread >> 28)) << octet;
    }
    return tile_order(entry);
}

/// With a nibble in place of the four signs that parity gives.
inline uint32_t signs_entry(const Signs& signs, uint32_t nibble) {
    return (signs_entry(signs) & 0x0FFFFFFF) | (nibble << 28);
}

/// A word for each quad of each entry: kSignedZero + magnitude.
template <size_t Columns, size_t Entries>
constexpr auto magnitudes_codebook(const std::array<Bytes<Columns>, Entries>& magnitudes) {
    auto codebook = std::bit_cast<Words<Entries * Columns / 4>>(magnitudes);
    for (uint32_t& quad : codebook) quad = tile_order(quad) + kSignedZero * kEachByte;
    return codebook;
}

}  // namespace vkserve::quant
