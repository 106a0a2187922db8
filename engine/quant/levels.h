#pragma once

// For the formats in which a nibble picks one of 16 levels.

#include "engine/quant/planes.h"

namespace vkserve::quant {

using Levels = std::array<int8_t, 16>;

/// values = scale * levels[nibble], with one scale for the first 16 columns and one for the last.
inline void scale_levels(const Codes& nibbles, const Levels& levels, std::array<float, 2> scales, float* values) {
    const auto bytes = std::bit_cast<Bytes<32>>(nibbles);
    for (size_t i = 0; i < bytes.size(); ++i) values[i] = scales[i / 16] * static_cast<float>(levels[bytes[i]]);
}

/// Byte i: column 2i in the low nibble, column 2i + 1 in the high one.
inline Bytes<16> neighbours_entry(const Codes& nibbles) {
    const auto bytes = std::bit_cast<Bytes<32>>(nibbles);
    Bytes<16> entry;
    for (size_t i = 0; i < entry.size(); ++i) entry[i] = bytes[2 * i] | (bytes[2 * i + 1] << 4);
    return entry;
}

/// For each byte of such an entry, level + zero of its two columns, in bytes 0 and 2.
constexpr Words<256> neighbours_codebook(const Levels& levels, int zero) {
    const auto code = [&](size_t nibble) { return uint32_t{static_cast<uint8_t>(levels[nibble] + zero)}; };
    Words<256> codebook{};
    for (size_t byte = 0; byte < codebook.size(); ++byte) codebook[byte] = code(byte % 16) | (code(byte / 16) << 16);
    return codebook;
}

}  // namespace vkserve::quant
