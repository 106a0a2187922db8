#pragma once

// How a file stores the formats that the CPU has SIMD decoders for; the others keep their struct in their own file.
// The structs hold only bytes, so they can lie at any address.
// A "group" is 32 columns: all of a plain block, or one of the 8 parts of a K block.

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "engine/base/half.h"

namespace vkserve::quant {

static_assert(std::endian::native == std::endian::little, "model files are read in place");

template <typename T>
T load(const void* from) {
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <size_t N>
using Bytes = std::array<uint8_t, N>;

/// Field number `index` of bytes that are packed, from the lowest bit, with fields of 1, 2 or 4 bits.
template <uint32_t Width, size_t N>
uint32_t field(const Bytes<N>& bytes, size_t index) {
    return (bytes[index * Width / 8] >> (index * Width % 8)) & ((1U << Width) - 1);
}

struct Half {
    Bytes<2> bytes;

    static Half of(float value) { return std::bit_cast<Half>(float_to_half(value)); }

    [[nodiscard]] uint16_t bits() const { return load<uint16_t>(&bytes); }
    [[nodiscard]] float value() const { return half_to_float(bits()); }
};

/// value = scale * (code - 8)
struct BlockQ4 {
    Half scale;
    Bytes<16> nibbles;  // byte i: column i in the low nibble, column 16 + i in the high one
};

/// value = scale * (code - 16)
struct BlockQ5 {
    Half scale;
    Bytes<4> fifth_bits;  // bit i: column i
    Bytes<16> nibbles;    // as in BlockQ4
};

/// value = scale * code
struct BlockQ8 {
    Half scale;
    std::array<int8_t, 32> codes;
};

inline constexpr uint32_t kGroupsPerKBlock = 8;

/// In group j, value = d * scales()[j] * code - dmin * mins()[j]. The factors have 6 bits each.
struct KScales {
    Half d;
    Half dmin;
    // Bytes 0 to 3 hold scales 0 to 3, and bytes 4 to 7 mins 0 to 3. The two spare bits of each are the top of the
    // factor four places on, whose low four bits are in bytes 8 to 11: scales in the low nibbles, mins in the high.
    Bytes<12> packed;

    [[nodiscard]] Bytes<8> scales() const { return unpack(0); }
    [[nodiscard]] Bytes<8> mins() const { return unpack(4); }

private:
    [[nodiscard]] Bytes<8> unpack(uint32_t place) const {
        const auto word = load<uint32_t>(&packed[place]);
        const uint32_t later = ((load<uint32_t>(&packed[8]) >> place) & 0x0F0F0F0F) | ((word >> 2) & 0x30303030);
        return std::bit_cast<Bytes<8>>((word & 0x3F3F3F3F) | (uint64_t{later} << 32));
    }
};

struct BlockQ4K {
    KScales scales;
    std::array<Bytes<32>, 4> nibbles;  // [p]: group 2p in the low nibbles, group 2p + 1 in the high ones
};

struct BlockQ5K {
    KScales scales;
    Bytes<32> fifth_bits;              // bit j of each byte: group j
    std::array<Bytes<32>, 4> nibbles;  // as in BlockQ4K
};

/// value = d * scales[column / 16] * (code - 32). Group j is 4h + 2n + p below.
struct BlockQ6K {
    std::array<Bytes<32>, 4> nibbles;    // [2h + p], in the low nibbles if n is 0 and else in the high ones
    std::array<Bytes<32>, 2> top_pairs;  // [h], in the pair of bits number 2n + p
    std::array<int8_t, 16> scales;
    Half d;
};

}  // namespace vkserve::quant
