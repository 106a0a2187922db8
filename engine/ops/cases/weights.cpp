#include "engine/ops/cases/weights.h"

#include <bit>
#include <cstring>
#include <functional>

#include "engine/base/error.h"
#include "engine/quant/blocks.h"

namespace vkserve::ops {
namespace {

using namespace quant;

/// Gives a scale, or a float format's value. `spread` is the deviation of the integers that it will multiply.
using ScaleSource = std::function<float(float spread)>;

Half to_half(float value) { return std::bit_cast<Half>(float_to_half(value)); }

/// Random bytes, which `finish` makes into a valid block.
template <typename Block>
std::vector<std::byte> make_blocks(size_t count, Random& random, auto finish) {
    std::vector<std::byte> data(count * sizeof(Block));
    for (std::byte& byte : data) byte = static_cast<std::byte>(random.bits());
    for (size_t i = 0; i < count; ++i) {
        auto block = load<Block>(&data[i * sizeof(Block)]);
        finish(block);
        std::memcpy(&data[i * sizeof(Block)], &block, sizeof(Block));
    }
    return data;
}

std::vector<std::byte> make_weights(const Format& format, size_t count, bool whole, const ScaleSource& scale,
                                    Random& random) {
    const size_t blocks = count / format.block_values;
    const auto value = [&] {
        const float factor = whole ? static_cast<float>(1 + random.below(4)) : random.normal();
        return factor * scale(1);
    };
    const auto plain = [&](float spread) { return [&, spread](auto& block) { block.scale = to_half(scale(spread)); }; };
    const auto with_mins = [&](float spread, float mean_code) {
        return [&, spread, mean_code](auto& block) {
            const float d = scale(spread);
            block.scales.d = to_half(d);
            block.scales.dmin = to_half(d * mean_code);
        };
    };
    const auto q6_k = [&](BlockQ6K& block) {
        block.d = to_half(scale(1370));
        for (int8_t& sub_scale : block.scales) sub_scale = static_cast<int8_t>(whole ? sub_scale / 4 : sub_scale);
    };

    if (&format == &formats::f32) return make_blocks<float>(blocks, random, [&](float& x) { x = value(); });
    if (&format == &formats::f16) return make_blocks<Half>(blocks, random, [&](Half& x) { x = to_half(value()); });
    if (&format == &formats::bf16) {
        return make_blocks<uint16_t>(blocks, random, [&](uint16_t& x) { x = float_to_bfloat(value()); });
    }
    if (&format == &formats::q4_0) return make_blocks<BlockQ4>(blocks, random, plain(4.6F));
    if (&format == &formats::q5_0) return make_blocks<BlockQ5>(blocks, random, plain(9.2F));
    if (&format == &formats::q8_0) return make_blocks<BlockQ8>(blocks, random, plain(74));
    if (&format == &formats::q4_k) return make_blocks<BlockQ4K>(blocks, random, with_mins(260, 7));
    if (&format == &formats::q5_k) return make_blocks<BlockQ5K>(blocks, random, with_mins(520, 15));
    if (&format == &formats::q6_k) return make_blocks<BlockQ6K>(blocks, random, q6_k);
    fail("the self-test cannot make {} weights", format.name);
}

}  // namespace

std::vector<std::byte> random_weights(const Format& format, size_t count, float deviation, Random& random) {
    const auto scale = [&](float spread) {
        const float sign = random.sign();
        return sign * random.uniform(0.5F, 1.5F) * deviation / spread;
    };
    return make_weights(format, count, false, scale, random);
}

std::vector<std::byte> whole_weights(const Format& format, size_t count, Random& random) {
    return make_weights(format, count, true, [&](float) { return random.sign(); }, random);
}

}  // namespace vkserve::ops
