// IQ1_S and IQ1_M.

#include "engine/quant/codebooks.h"
#include "engine/quant/planes.h"

namespace vkserve {
namespace {

using namespace quant;

// value = scale * (2 * factor + 1) * (level +- 1/8). Eight columns, an *octet*, take levels of -1, 0 and 1 from one
// entry of the codebook, by an index of 11 bits. They share the sign of the eighth, which is minus if a bit is set.
// Counted in eighths, a value is a code from 7 to 25, less 16.
constexpr auto kEighths = spell_out<8>(kIq1Entries, Bytes<3>{0, 8, 16});

/// The first quad in bits 3 and 4 of each byte, the second in bits 5 and 6.
constexpr auto kCodebook = [] {
    Words<kEighths.size()> codebook{};
    for (size_t i = 0; i < codebook.size(); ++i) {
        const auto quads = std::bit_cast<Words<2>>(kEighths[i]);
        codebook[i] = tile_order(quads[0] | (quads[1] << 2));
    }
    return codebook;
}();

uint64_t octet_codes(uint32_t low_byte, uint32_t high_bits, bool minus) {
    return std::bit_cast<uint64_t>(kEighths[low_byte | ((high_bits & 7) << 8)]) +
           (minus ? 7 : 9) * 0x0101010101010101ULL;
}

float eighth(Half scale, uint32_t factor) { return scale.value() * static_cast<float>(2 * (factor & 7) + 1) / 8; }

struct BlockS {
    Half scale;
    std::array<Bytes<4>, 8> indices;  // [group][octet]: the low bytes
    std::array<Bytes<2>, 8> extras;   // [group]: three high bits for each octet, three for the factor, and the sign
};

struct BlockM {
    std::array<Bytes<4>, 8> indices;  // [group][octet]: the low bytes
    std::array<Bytes<2>, 8> extras;   // [group]: a nibble for each octet, with three high bits and the sign
    std::array<Bytes<2>, 4> packed;   // [group / 2]: four factors of 3 bits, for 16 columns each; a nibble of the scale

    [[nodiscard]] uint8_t factors(uint32_t group) const {
        return (load<uint16_t>(&packed[group / 2]) >> (group % 2 * 6)) & 63;
    }
    [[nodiscard]] Half scale() const {
        const auto byte = [&](size_t i) {
            return static_cast<uint8_t>((packed[i][1] >> 4) | (packed[i + 1][1] & 0xF0));
        };
        return {byte(0), byte(2)};
    }
};

void decode_s(const std::byte* blocks, std::span<float> values) {
    for_each_group<BlockS, kGroupsPerKBlock>(blocks, values, [](const BlockS& block, uint32_t group, float* out) {
        const uint32_t extra = load<uint16_t>(&block.extras[group]);
        std::array<uint64_t, 4> octets;
        for (uint32_t i = 0; i < 4; ++i)
            octets[i] = octet_codes(block.indices[group][i], extra >> (3 * i), extra >= 0x8000);
        scale_codes(std::bit_cast<Codes>(octets), eighth(block.scale, extra >> 12), 16, out);
    });
}

void decode_m(const std::byte* blocks, std::span<float> values) {
    for_each_group<BlockM, kGroupsPerKBlock>(blocks, values, [](const BlockM& block, uint32_t group, float* out) {
        std::array<uint64_t, 4> octets;
        for (uint32_t i = 0; i < 4; ++i) {
            const uint32_t extra = field<4>(block.extras[group], i);
            octets[i] = octet_codes(block.indices[group][i], extra, extra >= 8);
        }
        const uint32_t factors = block.factors(group);
        scale_halves(std::bit_cast<Codes>(octets),
                     {eighth(block.scale(), factors), eighth(block.scale(), factors >> 3)}, 16, out);
    });
}

/// Two planes, with the entries of the file. Moves `tile` on past them.
template <typename Block>
void put_indices(const std::byte* rows, uint32_t row_count, size_t groups, std::byte*& tile) {
    const Plane<Bytes<4>> indices(tile, groups);
    const Plane<Bytes<2>> extras(tile, groups);
    for_each_group<Block>(rows, row_count, groups, [&](const Block& block, uint32_t j, size_t index, uint32_t row) {
        indices.put(index, row, block.indices[j]);
        extras.put(index, row, block.extras[j]);
    });
}

constexpr float kReach = 16 * 15 / 8.0F;

// Planes: indices, 4 B; extras, 2 B; super-scale.
float repack_s(const std::byte* rows, uint32_t row_count, uint32_t columns, std::byte* tile) {
    const size_t groups = columns / kBlockColumns;
    put_indices<BlockS>(rows, row_count, groups, tile);
    return kReach * put_super_scales<BlockS>(rows, row_count, groups, tile);
}

// Planes: indices, 4 B; extras, 2 B; six bits.
float repack_m(const std::byte* rows, uint32_t row_count, uint32_t columns, std::byte* tile) {
    const size_t blocks = columns / kBlockColumns / kGroupsPerKBlock;
    put_indices<BlockM>(rows, row_count, blocks * kGroupsPerKBlock, tile);
    const SuperPlane<Words<2>> scales(tile, blocks);
    LargestHalf largest;
    for_each_block<BlockM>(rows, row_count, blocks, [&](const BlockM& block, size_t index, uint32_t row) {
        Bytes<8> factors;
        for (uint32_t j = 0; j < kGroupsPerKBlock; ++j) factors[j] = block.factors(j);
        scales.put(index, row, six_bits_entry(block.scale(), factors));
        largest.add(block.scale().bits());
    });
    return kReach * largest.value();
}

void invent_m(std::byte* block, float scale, bool /*exact*/) {
    const Half half = Half::of(8 * scale);
    for (uint32_t i = 0; i < 4; ++i) {
        uint8_t& byte = block_at<BlockM>(block).packed[i][1];
        byte = (byte & 15) | (field<4>(half.bytes, i) << 4);
    }
}

}  // namespace

constinit const Format formats::iq1_s{"IQ1_S",  19, 256, sizeof(BlockS), decode_s, repack_s, set_scale<BlockS, 8>,
                                      kCodebook};
constinit const Format formats::iq1_m{"IQ1_M", 29, 256, sizeof(BlockM), decode_m, repack_m, invent_m, kCodebook};

}  // namespace vkserve
