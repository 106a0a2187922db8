// IQ3_XXS and IQ3_S.

#include "engine/quant/signs.h"

namespace vkserve {
namespace {

using namespace quant;

// An index picks the magnitudes of a quad. IQ3_S has the odd numbers to 15 and no divisor, which comes to the same.
constexpr auto kXxsEntries = spell_out<4>(kIq3XxsEntries, Bytes<8>{4, 12, 20, 28, 36, 44, 52, 62});
constexpr auto kSEntries = spell_out<4>(kIq3SEntries, Bytes<8>{4, 12, 20, 28, 36, 44, 52, 60});
constexpr int kScaleDivisor = 4;
constexpr float kReach = 31.0F * kSignedZero / kScaleDivisor;

constexpr auto kXxsCodebook = magnitudes_codebook(kXxsEntries);
constexpr auto kSCodebook = magnitudes_codebook(kSEntries);

struct BlockXxs {
    Half scale;
    std::array<Bytes<8>, 8> indices;  // [group]
    std::array<Bytes<4>, 8> words;    // [group]: seven signs for each octet, and the factor
};

struct BlockS {
    Half scale;
    std::array<Bytes<8>, 8> indices;  // [group]: the low bytes
    Bytes<8> ninth_bits;              // [group]
    std::array<Signs, 8> signs;
    Bytes<4> factors;  // a nibble for each group
};

void decode_xxs(const std::byte* blocks, std::span<float> values) {
    for_each_group<BlockXxs, kGroupsPerKBlock>(blocks, values, [](const BlockXxs& block, uint32_t j, float* out) {
        Codes quads;
        for (size_t i = 0; i < quads.size(); ++i) quads[i] = load<uint32_t>(&kXxsEntries[block.indices[j][i]]);
        const auto word = load<uint32_t>(&block.words[j]);
        scale_magnitudes(quads, unpack_signs(word), block.scale.value() / kScaleDivisor, (word >> 28) * 0x11, out);
    });
}

void decode_s(const std::byte* blocks, std::span<float> values) {
    for_each_group<BlockS, kGroupsPerKBlock>(blocks, values, [](const BlockS& block, uint32_t j, float* out) {
        Codes quads;
        for (uint32_t i = 0; i < quads.size(); ++i) {
            quads[i] = load<uint32_t>(&kSEntries[block.indices[j][i] | (field<1>(block.ninth_bits, 8 * j + i) << 8)]);
        }
        scale_magnitudes(quads, block.signs[j], block.scale.value() / kScaleDivisor, field<4>(block.factors, j) * 0x11,
                         out);
    });
}

// Planes: indices, 8 B; signs with the factor; super-scale.
float repack_xxs(const std::byte* rows, uint32_t row_count, uint32_t columns, std::byte* tile) {
    const size_t groups = columns / kBlockColumns;
    const Plane<Bytes<8>> indices(tile, groups);
    const Plane<uint32_t> signs(tile, groups);
    for_each_group<BlockXxs>(rows, row_count, groups,
                             [&](const BlockXxs& block, uint32_t j, size_t index, uint32_t row) {
                                 const auto word = load<uint32_t>(&block.words[j]);
                                 indices.put(index, row, block.indices[j]);
                                 signs.put(index, row, signs_entry(unpack_signs(word), word >> 28));
                             });
    return kReach * put_super_scales<BlockXxs>(rows, row_count, groups, tile);
}

// Planes: indices, 8 B; signs; ninth bits, 1 B; the factors of 8 blocks, 4 B; super-scale.
float repack_s(const std::byte* rows, uint32_t row_count, uint32_t columns, std::byte* tile) {
    const size_t groups = columns / kBlockColumns;
    const Plane<Bytes<8>> indices(tile, groups);
    const Plane<uint32_t> signs(tile, groups);
    const Plane<uint8_t> ninth_bits(tile, groups);
    const SuperPlane<Bytes<4>> factors(tile, groups / kGroupsPerKBlock);
    for_each_group<BlockS>(rows, row_count, groups, [&](const BlockS& block, uint32_t j, size_t index, uint32_t row) {
        indices.put(index, row, block.indices[j]);
        signs.put(index, row, signs_entry(block.signs[j]));
        ninth_bits.put(index, row, block.ninth_bits[j]);
        if (j == 0) factors.put(index / kGroupsPerKBlock, row, block.factors);
    });
    return kReach * put_super_scales<BlockS>(rows, row_count, groups, tile);
}

}  // namespace

constinit const Format formats::iq3_xxs{
    "IQ3_XXS", 18, 256, sizeof(BlockXxs), decode_xxs, repack_xxs, set_scale<BlockXxs, kScaleDivisor>, kXxsCodebook};
constinit const Format formats::iq3_s{"IQ3_S",           21,        256, sizeof(BlockS), decode_s, repack_s,
                                      set_scale<BlockS>, kSCodebook};

}  // namespace vkserve
