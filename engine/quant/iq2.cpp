// IQ2_XXS, IQ2_XS and IQ2_S.

#include <type_traits>

#include "engine/quant/signs.h"

namespace vkserve {
namespace {

using namespace quant;

constexpr Bytes<3> kMagnitudes{8, 25, 43};
constexpr int kScaleDivisor = 8;

/// What a block says about one group. An index picks the magnitudes of an octet.
struct Group {
    std::array<uint32_t, 4> indices;
    Signs signs;
    uint32_t factors;  // a nibble for each half

    [[nodiscard]] uint32_t low_bytes() const {
        return (indices[0] & 255) | (indices[1] & 255) << 8 | (indices[2] & 255) << 16 | indices[3] << 24;
    }
    [[nodiscard]] uint32_t high_bits(uint32_t width) const {
        uint32_t bits = 0;
        for (uint32_t i = 0; i < indices.size(); ++i) bits |= indices[i] >> 8 << (i * width);
        return bits;
    }
};

struct BlockXxs {
    static constexpr auto kEntries = spell_out<8>(kIq2XxsEntries, kMagnitudes);

    Half scale;
    std::array<Bytes<8>, 8> groups;  // four indices; a word with seven signs for each octet, and the factor

    [[nodiscard]] Group group(uint32_t j) const {
        const Bytes<8>& bytes = groups[j];
        const auto word = load<uint32_t>(&bytes[4]);
        return {{bytes[0], bytes[1], bytes[2], bytes[3]}, unpack_signs(word), (word >> 28) * 0x11};
    }
};

struct BlockXs {
    static constexpr auto kEntries = spell_out<8>(kIq2XsEntries, kMagnitudes);

    Half scale;
    std::array<std::array<Bytes<2>, 4>, 8> octets;  // [group]: an index of 9 bits, and seven signs
    Bytes<8> factors;

    [[nodiscard]] Group group(uint32_t j) const {
        Group group{.factors = factors[j]};
        for (size_t i = 0; i < 4; ++i) {
            const auto octet = load<uint16_t>(&octets[j][i]);
            group.indices[i] = octet & 511;
            group.signs[i] = with_parity(octet >> 9);
        }
        return group;
    }
};

struct BlockS {
    static constexpr auto kEntries = spell_out<8>(kIq2SEntries, kMagnitudes);

    Half scale;
    std::array<Bytes<4>, 8> low_bytes;  // [group], of indices of 10 bits
    std::array<Signs, 8> signs;
    Bytes<8> high_pairs;
    Bytes<8> factors;

    [[nodiscard]] Group group(uint32_t j) const {
        Group group{.signs = signs[j], .factors = factors[j]};
        for (uint32_t i = 0; i < 4; ++i) group.indices[i] = low_bytes[j][i] | (field<2>(high_pairs, 4 * j + i) << 8);
        return group;
    }
};

template <typename Block>
constexpr auto kCodebook = magnitudes_codebook(Block::kEntries);

template <typename Block>
void decode(const std::byte* blocks, std::span<float> values) {
    for_each_group<Block, kGroupsPerKBlock>(blocks, values, [](const Block& block, uint32_t j, float* out) {
        const Group group = block.group(j);
        std::array<Bytes<8>, 4> octets;
        for (size_t i = 0; i < octets.size(); ++i) octets[i] = Block::kEntries[group.indices[i]];
        scale_magnitudes(std::bit_cast<Codes>(octets), group.signs, block.scale.value() / kScaleDivisor, group.factors,
                         out);
    });
}

// Planes: the indices' low bytes and the signs, 8 B; what those leave out, if anything; super-scale.
template <typename Block>
float repack(const std::byte* rows, uint32_t row_count, uint32_t columns, std::byte* tile) {
    constexpr bool kSmallest = std::is_same_v<Block, BlockXxs>;
    constexpr bool kLargest = std::is_same_v<Block, BlockS>;
    const size_t groups = columns / kBlockColumns;
    const Plane<Words<2>> entries(tile, groups);
    const Plane<std::conditional_t<kLargest, uint16_t, uint8_t>> extras(tile, kSmallest ? 0 : groups);
    for_each_group<Block>(rows, row_count, groups, [&](const Block& block, uint32_t j, size_t index, uint32_t row) {
        const Group group = block.group(j);
        if constexpr (kSmallest) {
            entries.put(index, row, {group.low_bytes(), signs_entry(group.signs, group.factors & 15)});
        } else if constexpr (kLargest) {
            entries.put(index, row, {group.low_bytes(), signs_entry(group.signs)});
            extras.put(index, row, group.factors | (group.high_bits(2) << 8));
        } else {
            entries.put(index, row, {group.low_bytes(), signs_entry(group.signs, group.high_bits(1))});
            extras.put(index, row, group.factors);
        }
    });
    return 31 * kSignedZero * put_super_scales<Block>(rows, row_count, groups, tile) / kScaleDivisor;
}

template <typename Block>
void invent(std::byte* bytes, float scale, bool exact) {
    set_scale<Block, kScaleDivisor>(bytes, scale, exact);
    if (!exact) return;
    auto& block = block_at<Block>(bytes);  // its factors lose their top bit
    if constexpr (std::is_same_v<Block, BlockXxs>) {
        for (Bytes<8>& group : block.groups) group.back() &= 0x7F;
    } else {
        for (uint8_t& both : block.factors) both &= 0x77;
    }
}

}  // namespace

constinit const Format formats::iq2_xxs{
    "IQ2_XXS", 16, 256, sizeof(BlockXxs), decode<BlockXxs>, repack<BlockXxs>, invent<BlockXxs>, kCodebook<BlockXxs>};
constinit const Format formats::iq2_xs{
    "IQ2_XS", 17, 256, sizeof(BlockXs), decode<BlockXs>, repack<BlockXs>, invent<BlockXs>, kCodebook<BlockXs>};
constinit const Format formats::iq2_s{
    "IQ2_S", 22, 256, sizeof(BlockS), decode<BlockS>, repack<BlockS>, invent<BlockS>, kCodebook<BlockS>};

}  // namespace vkserve
