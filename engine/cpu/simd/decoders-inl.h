// Decoders from weights to floats. Highway includes this once for each instruction set.
//
// decode(block, sink) calls sink.take(column, vector) for all of a block's values, in any order.

#if defined(VKSERVE_DECODERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef VKSERVE_DECODERS_INL_H
#undef VKSERVE_DECODERS_INL_H
#else
#define VKSERVE_DECODERS_INL_H
#endif

#include "engine/cpu/kernels.h"
#include "engine/cpu/simd/lanes-inl.h"
#include "engine/quant/blocks.h"

HWY_BEFORE_NAMESPACE();
namespace vkserve::cpu::HWY_NAMESPACE {

using Codes = Ints;

/// The float formats are read in blocks too, as long as the inputs' padding.
template <typename T>
struct FloatBlock {
    quant::Bytes<kInputPadding * sizeof(T)> bytes;

    [[nodiscard]] HWY_INLINE auto load(size_t column) const {
        const hn::Repartition<uint8_t, hn::Rebind<T, Floats>> as_bytes;
        return hn::BitCast(kTag<T>, hn::LoadU(as_bytes, &bytes[column * sizeof(T)]));
    }
};

template <typename Block>
constexpr size_t kBlockValues = sizeof(Block) > sizeof(FloatBlock<float>) ? 256 : 32;

template <typename Byte>
HWY_INLINE Codes load_codes(const Byte& first) {
    return hn::PromoteTo(kInts, hn::LoadU(kTag<Byte>, &first));
}

HWY_INLINE Codes masked(Codes codes, int32_t mask) { return hn::And(codes, hn::Set(kInts, mask)); }
HWY_INLINE Vector to_floats(Codes codes) { return hn::ConvertTo(kFloats, codes); }
HWY_INLINE Vector broadcast(quant::Half half) { return widen_halves(hn::Set(kTag<uint16_t>, half.bits())); }

/// scale * (code - zero)
HWY_INLINE Vector centred(Codes codes, int32_t zero, Vector scale) {
    return hn::Mul(scale, to_floats(hn::Sub(codes, hn::Set(kInts, zero))));
}

/// scale * each of the N bytes
template <size_t N, typename Byte>
HWY_INLINE std::array<float, N> scale_bytes(const std::array<Byte, N>& bytes, quant::Half scale) {
    const hn::CappedTag<float, N> floats;
    const hn::Rebind<int32_t, decltype(floats)> ints;
    const auto factor = hn::ResizeBitCast(floats, broadcast(scale));
    std::array<float, N> values;
    for (size_t i = 0; i < N; i += hn::Lanes(floats)) {
        const auto codes = hn::PromoteTo(ints, hn::LoadU(hn::Rebind<Byte, decltype(floats)>(), &bytes[i]));
        hn::StoreU(hn::Mul(factor, hn::ConvertTo(floats, codes)), floats, &values[i]);
    }
    return values;
}

template <typename T>
HWY_INLINE void decode(const FloatBlock<T>& block, auto& sink) {
    HWY_UNROLL(8)
    for (size_t i = 0; i < kInputPadding; i += kLanes) {
        if constexpr (std::is_same_v<T, float>) {
            sink.take(i, block.load(i));
        } else if constexpr (std::is_same_v<T, hwy::float16_t>) {
            sink.take(i, widen_halves(hn::BitCast(kTag<uint16_t>, block.load(i))));
        } else {
            sink.take(i, hn::PromoteTo(kFloats, block.load(i)));
        }
    }
}

HWY_INLINE void decode(const quant::BlockQ4& block, auto& sink) {
    const Vector scale = broadcast(block.scale);
    HWY_UNROLL(4)
    for (size_t i = 0; i < 16; i += kLanes) {
        const Codes both = load_codes(block.nibbles[i]);
        sink.take(i, centred(masked(both, 0xF), 8, scale));
        sink.take(16 + i, centred(hn::ShiftRight<4>(both), 8, scale));
    }
}

/// Adds 16 in the lanes whose bit is set, counting from the lowest of `bits`.
HWY_INLINE Codes with_fifth_bits(Codes nibbles, uint32_t bits) {
    const Codes lane_bits = hn::Shl(hn::Set(kInts, 1), hn::Iota(kInts, 0));
    const auto is_set = hn::TestBit(hn::Set(kInts, static_cast<int32_t>(bits)), lane_bits);
    return hn::Or(nibbles, hn::IfThenElseZero(is_set, hn::Set(kInts, 16)));
}

HWY_INLINE void decode(const quant::BlockQ5& block, auto& sink) {
    const Vector scale = broadcast(block.scale);
    const auto bits = quant::load<uint32_t>(&block.fifth_bits);
    HWY_UNROLL(4)
    for (size_t i = 0; i < 16; i += kLanes) {
        const Codes both = load_codes(block.nibbles[i]);
        sink.take(i, centred(with_fifth_bits(masked(both, 0xF), bits >> i), 16, scale));
        sink.take(16 + i, centred(with_fifth_bits(hn::ShiftRight<4>(both), bits >> (16 + i)), 16, scale));
    }
}

HWY_INLINE void decode(const quant::BlockQ8& block, auto& sink) {
    const Vector scale = broadcast(block.scale);
    HWY_UNROLL(8)
    for (size_t i = 0; i < 32; i += kLanes) sink.take(i, hn::Mul(scale, to_floats(load_codes(block.codes[i]))));
}

/// Q4_K and Q5_K.
template <typename Block>
    requires std::is_same_v<decltype(Block::scales), quant::KScales>
HWY_INLINE void decode(const Block& block, auto& sink) {
    const auto scales = scale_bytes(block.scales.scales(), block.scales.d);
    const auto mins = scale_bytes(block.scales.mins(), block.scales.dmin);
    HWY_UNROLL(4)
    for (size_t j = 0; j < quant::kGroupsPerKBlock; j += 2) {
        HWY_UNROLL(4)
        for (size_t i = 0; i < 32; i += kLanes) {
            const Codes both = load_codes(block.nibbles[j / 2][i]);
            Codes codes[2] = {masked(both, 0xF), hn::ShiftRight<4>(both)};
            HWY_UNROLL(2)
            for (size_t n = 0; n < 2; ++n) {
                if constexpr (std::is_same_v<Block, quant::BlockQ5K>) {
                    const Codes fifth = hn::ShiftLeft<4>(load_codes(block.fifth_bits[i]));
                    codes[n] = hn::Or(codes[n], masked(hn::ShiftRightSame(fifth, static_cast<int>(j + n)), 0x10));
                }
                sink.take(32 * (j + n) + i, hn::MulSub(to_floats(codes[n]), hn::Set(kFloats, scales[j + n]),
                                                       hn::Set(kFloats, mins[j + n])));
            }
        }
    }
}

/// The codes are put together as bytes first, which takes a quarter of the instructions.
HWY_INLINE void decode(const quant::BlockQ6K& block, auto& sink) {
    const hn::CappedTag<uint8_t, 32> bytes;
    const hn::RebindToSigned<decltype(bytes)> signed_bytes;
    std::array<int8_t, 256> codes;
    HWY_UNROLL(8)
    for (int j = 0; j < 8; ++j) {
        for (size_t i = 0; i < 32; i += hn::Lanes(bytes)) {
            const auto low = hn::ShiftRightSame(hn::LoadU(bytes, &block.nibbles[j / 4 * 2 + j % 2][i]), j / 2 % 2 * 4);
            const auto top = hn::ShiftRightSame(hn::LoadU(bytes, &block.top_pairs[j / 4][i]), j % 4 * 2);
            const auto code =
                hn::Or(hn::And(low, hn::Set(bytes, 0xF)), hn::And(hn::ShiftLeft<4>(top), hn::Set(bytes, 0x30)));
            hn::StoreU(hn::BitCast(signed_bytes, hn::Sub(code, hn::Set(bytes, 32))), signed_bytes, &codes[32 * j + i]);
        }
    }
    const auto scales = scale_bytes(block.scales, block.d);
    for (size_t first = 0; first < codes.size(); first += 32) {
        HWY_UNROLL(8)
        for (size_t i = 0; i < 32; i += kLanes) {
            const Vector scale = hn::Set(kFloats, scales[first / 16 + i / 16]);
            sink.take(first + i, hn::Mul(scale, to_floats(load_codes(codes[first + i]))));
        }
    }
}

}  // namespace vkserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
