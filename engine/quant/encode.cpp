#include "engine/quant/encode.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/base/error.h"
#include "engine/quant/blocks.h"

namespace vkserve::quant {
namespace {

constexpr size_t kValuesInBlock = 32;
using BlockValues = std::span<const float, kValuesInBlock>;

/// The value of the largest magnitude, with its sign.
float extreme_of(BlockValues values) {
    float extreme = 0;
    for (const float value : values) {
        if (!std::isfinite(value)) return std::numeric_limits<float>::quiet_NaN();
        if (std::abs(value) > std::abs(extreme)) extreme = value;
    }
    return extreme;
}

BlockQ8 round_to_q8(BlockValues values) {
    const float scale = std::abs(extreme_of(values)) / 127;
    BlockQ8 block{.scale = Half::of(scale)};
    if (!std::isnormal(scale)) return block;
    const float inverse = 1 / scale;
    for (size_t i = 0; i < values.size(); ++i) block.codes[i] = static_cast<int8_t>(std::round(values[i] * inverse));
    return block;
}

/// The codes reach from -8 to 7, so the extreme takes the end that reaches further.
BlockQ4 round_to_q4(BlockValues values) {
    const float scale = extreme_of(values) / -8;
    BlockQ4 block{.scale = Half::of(scale)};
    if (!std::isnormal(scale)) return block;
    const float inverse = 1 / scale;
    for (size_t i = 0; i < values.size(); ++i) {
        const auto code = static_cast<uint32_t>(std::clamp(values[i] * inverse + 8.5F, 0.0F, 15.0F));
        block.nibbles[i % 16] |= code << (i / 16 * 4);
    }
    return block;
}

template <typename Block>
void encode_with(Block (*round)(BlockValues), std::span<const float> values, std::byte* blocks) {
    for (; !values.empty(); values = values.subspan(kValuesInBlock), blocks += sizeof(Block)) {
        const Block block = round(values.first<kValuesInBlock>());
        std::memcpy(blocks, &block, sizeof block);
    }
}

}  // namespace

void encode(const Format& format, std::span<const float> values, std::byte* blocks) {
    if (&format == &formats::q8_0) return encode_with(round_to_q8, values, blocks);
    if (&format == &formats::q4_0) return encode_with(round_to_q4, values, blocks);
    fail("weights cannot be quantized to {}", format.name);
}

}  // namespace vkserve::quant
