// Decoders from weights to 16-bit integers. Highway includes this once for each instruction set.
//
// decode_span(blocks, sums) goes through a span. It calls sums.add(column, codes, scales) for each kSplitColumns
// columns, where a lane of the scales serves four columns. A format with offsets also calls sums.subtract().

#if defined(VKSERVE_INTEGER_DECODERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef VKSERVE_INTEGER_DECODERS_INL_H
#undef VKSERVE_INTEGER_DECODERS_INL_H
#else
#define VKSERVE_INTEGER_DECODERS_INL_H
#endif

#include <array>
#include <cstddef>
#include <cstdlib>

#include "engine/cpu/integer_kernels.h"
#include "engine/cpu/simd/shorts-inl.h"
#include "engine/quant/blocks.h"

HWY_BEFORE_NAMESPACE();
namespace vkserve::cpu::HWY_NAMESPACE {

constexpr hn::Repartition<uint8_t, Floats> kBytes;
constexpr hn::CappedTag<uint8_t, 32> kGroupBytes;  // the same, unless a vector holds two groups of 32 columns
constexpr auto kWords = kTag<uint32_t>;
using Words = hn::Vec<decltype(kWords)>;

constexpr size_t kSpanSums = kSpanColumns / kSumColumns;

/// A float for each kSumColumns columns of a span.
class SpanFloats {
public:
    /// `part_from(i)` gives kLanes of them from the i-th on.
    HWY_INLINE explicit SpanFloats(auto part_from) {
        HWY_UNROLL(4)
        for (size_t i = 0; i < kSpanSums; i += kLanes) hn::Store(part_from(i), kFloats, &floats_[i]);
        if constexpr (kLanes == 8) asm("" : "+m"(floats_));  // in AVX2, a broadcast from memory is only a load
    }

    [[nodiscard]] HWY_INLINE Vector part(size_t first) const { return hn::Load(kFloats, &floats_[first]); }

    /// As the scales of the columns from `column` on. `mask` is applied to the index of each float.
    [[nodiscard]] HWY_INLINE Vector spread(size_t column, int32_t mask = -1) const {
        const size_t first = column / kSumColumns;
        if constexpr (kLanes == 16) {
            const Ints indices = hn::Add(hn::ShiftRight<2>(hn::Iota(kInts, 0)), hn::Set(kInts, first));
            return hn::TableLookupLanes(part(0), hn::IndicesFromVec(kFloats, hn::And(indices, hn::Set(kInts, mask))));
        }
        const size_t lower = first & mask;
        const size_t upper = (first + kLanes / 8) & mask;
        if (lower == upper) return hn::Set(kFloats, floats_[lower]);
        return hn::ConcatUpperLower(kFloats, hn::Set(kFloats, floats_[upper]), hn::Set(kFloats, floats_[lower]));
    }

private:
    alignas(kCacheLine) std::array<float, kSpanSums> floats_;
};

/// The bits of each byte that are set in `mask`, whose 16-bit lanes are below 256.
HWY_INLINE SplitCodes split_bytes(Words bytes, Words mask) {
    return {hn::BitCast(kShorts, hn::And(bytes, mask)), hn::BitCast(kShorts, hn::And(hn::ShiftRight<8>(bytes), mask))};
}

HWY_INLINE SplitCodes centred(SplitCodes codes, int16_t zero) {
    return {hn::Sub(codes.even, hn::Set(kShorts, zero)), hn::Sub(codes.odd, hn::Set(kShorts, zero))};
}

constexpr uint32_t kLowNibbles = 0x000F000F;
constexpr uint32_t kHighNibbles = kLowNibbles << 4;

/// Codes of `bits` bits: each byte's low nibble is from `low`, and the bits above that are from `high`.
HWY_INLINE SplitCodes join_nibbles(Words low, Words high, int bits) {
    const Words nibbles = hn::Set(kWords, 0x0F0F0F0F);
    const uint32_t whole = 0x00010001 * ((1 << bits) - 1);
    if constexpr (HWY_TARGET == HWY_AVX2) {  // which has no instruction that selects bits
        const Words tops = hn::And(high, hn::Set(kWords, 0x101 * (whole & kHighNibbles)));
        const Shorts both = hn::BitCast(kShorts, hn::OrAnd(tops, low, nibbles));
        return {hn::And(both, hn::Set(kShorts, 0xFF)), hn::ShiftRight<8>(both)};
    }
    return split_bytes(hn::BitwiseIfThenElse(nibbles, low, high), hn::Set(kWords, whole));
}

/// Stretches of `Columns` columns take the two values in turn.
template <size_t Columns>
HWY_INLINE Words in_turn(size_t column, uint32_t first, uint32_t second) {
    const auto in_second = hn::TestBit(hn::Iota(kWords, column / 4), hn::Set(kWords, Columns / 4));
    return hn::IfThenElse(in_second, hn::Set(kWords, second), hn::Set(kWords, first));
}

/// Shifts right, or left by a negative amount. The two amounts, taken in_turn(), may not differ in sign.
template <size_t Columns>
HWY_INLINE Words shift_in_turn(Words bytes, size_t column, int first, int second) {
    if constexpr (kSplitColumns > Columns) {
        const Words amounts = in_turn<Columns>(0, std::abs(first), std::abs(second));
        return first < 0 ? hn::Shl(bytes, amounts) : hn::Shr(bytes, amounts);
    } else {
        const int amount = column / Columns % 2 == 0 ? first : second;
        return amount < 0 ? hn::ShiftLeftSame(bytes, -amount) : hn::ShiftRightSame(bytes, amount);
    }
}

/// Of 32 bytes that several groups share, those for the columns from `column` on.
HWY_INLINE Words load_shared(const quant::Bytes<32>& bytes, size_t column) {
    const auto part = hn::LoadU(kGroupBytes, &bytes[column % 32]);
#if HWY_TARGET & (HWY_AVX3_DL | HWY_AVX3)
    return Words{_mm512_maskz_broadcast_i64x4(0xFF, part.raw)};  // a plain load, which Highway has no name for
#else
    return hn::BitCast(kWords, part);
#endif
}

/// The scales of the 8 groups, times d, in the even places, and their minima, times dmin, in the odd ones. The
/// scales of the odd groups are also multiplied by `odd_factor`.
HWY_INLINE SpanFloats decode_k_scales(const quant::KScales& scales, float odd_factor) {
    struct Recipes {
        std::array<uint32_t, kSpanSums> bytes;  // to look up: the one with the low bits, then any with the top two
        std::array<uint32_t, kSpanSums> shifts;
        std::array<uint32_t, kSpanSums> masks;
    };
    static constexpr Recipes kRecipes = [] {
        Recipes recipes{};
        for (uint32_t i = 0; i < kSpanSums; ++i) {
            const uint32_t group = i / 2;
            const uint32_t early_byte = offsetof(quant::KScales, packed) + i % 2 * 4 + group % 4;
            const uint32_t late_byte = offsetof(quant::KScales, packed) + 8 + group % 4;
            recipes.bytes[i] = group < 4 ? 0x80808000 | early_byte : 0x80800000 | early_byte << 8 | late_byte;
            recipes.shifts[i] = group < 4 ? 0 : i % 2 * 4;
            recipes.masks[i] = group < 4 ? 0x3F : 0xF;
        }
        return recipes;
    }();
    const auto bytes = hn::LoadDup128(kBytes, reinterpret_cast<const uint8_t*>(&scales));
    const auto both = hn::Set(hn::Repartition<uint32_t, decltype(kTag<uint16_t>)>(), quant::load<uint32_t>(&scales));
    const Vector factors =
        hn::Mul(widen_halves(hn::BitCast(kTag<uint16_t>, both)), hn::Dup128VecFromValues(kFloats, 1, 1, odd_factor, 1));
    return SpanFloats([&](size_t i) HWY_ATTR {
        const Words found = hn::TableLookupBytesOr0(bytes, hn::LoadU(kWords, &kRecipes.bytes[i]));
        const Words low =
            hn::And(hn::Shr(found, hn::LoadU(kWords, &kRecipes.shifts[i])), hn::LoadU(kWords, &kRecipes.masks[i]));
        const Words whole = hn::OrAnd(low, hn::ShiftRight<10>(found), hn::Set(kWords, 0x30));
        return hn::Mul(hn::ConvertTo(kFloats, hn::BitCast(kInts, whole)), factors);
    });
}

/// Q4_K and Q5_K.
template <typename Block>
    requires std::is_same_v<decltype(Block::scales), quant::KScales>
HWY_INLINE void decode_span(const Block* block, auto& sums) {
    // Q4_K's high nibbles are masked where they are, which makes them 16 times as large and saves a shift.
    constexpr bool kFiveBits = std::is_same_v<Block, quant::BlockQ5K>;
    const SpanFloats scales = decode_k_scales(block->scales, kFiveBits ? 1 : 1.0F / 16);
    HWY_UNROLL(16)
    for (size_t i = 0; i < kSpanColumns; i += kSplitColumns) {
        const Words bytes = load_shared(block->nibbles[i / 64], i);
        if constexpr (kFiveBits) {
            const int shift = 2 * static_cast<int>(i / 64) - 4;
            const Words fifths = shift_in_turn<32>(load_shared(block->fifth_bits, i), i, shift, shift + 1);
            sums.add(i, join_nibbles(shift_in_turn<32>(bytes, i, 0, 4), fifths, 5), scales.spread(i, ~1));
        } else {
            sums.add(i, split_bytes(bytes, in_turn<32>(i % 64, kLowNibbles, kHighNibbles)), scales.spread(i, ~1));
        }
    }
    HWY_UNROLL(4)
    for (size_t i = 0; i < kSpanSums; i += kLanes) sums.subtract(i, hn::DupOdd(scales.part(i)));
}

HWY_INLINE void decode_span(const quant::BlockQ6K* block, auto& sums) {
    const Vector d = widen_halves(hn::Set(kTag<uint16_t>, block->d.bits()));
    const SpanFloats scales([&](size_t i) HWY_ATTR {
        return hn::Mul(hn::ConvertTo(kFloats, hn::PromoteTo(kInts, hn::LoadU(kTag<int8_t>, &block->scales[i]))), d);
    });
    const auto* nibbles = reinterpret_cast<const uint8_t*>(&block->nibbles);
    HWY_UNROLL(16)
    for (size_t i = 0; i < kSpanColumns; i += kSplitColumns) {
        const Words low =
            shift_in_turn<64>(hn::BitCast(kWords, hn::LoadU(kBytes, nibbles + i / 128 * 64 + i % 64)), i, 0, 4);
        const int shift = i % 128 < 64 ? -4 : 0;
        const Words top = shift_in_turn<32>(load_shared(block->top_pairs[i / 128], i), i, shift, shift + 2);
        sums.add(i, join_nibbles(low, top, 6), scales.spread(i));
    }
    HWY_UNROLL(4)
    for (size_t i = 0; i < kSpanSums; i += kLanes) sums.subtract(i, hn::Mul(scales.part(i), hn::Set(kFloats, 32)));
}

// The rest have blocks of 32 columns. The widest vectors take two at once, and the others ignore the second.

template <typename Tag>
HWY_INLINE auto side_by_side(Tag tag, auto first, auto second) {
    if constexpr (kSplitColumns > 32) {
        return hn::Combine(tag, second, first);
    } else {
        return first;
    }
}

/// In the low nibbles.
HWY_INLINE Words load_nibbles(const auto& first, const auto& second, size_t column) {
    const auto twice = side_by_side(kBytes, hn::LoadDup128(kGroupBytes, first.nibbles.data()),
                                    hn::LoadDup128(kGroupBytes, second.nibbles.data()));
    return shift_in_turn<16>(hn::BitCast(kWords, twice), column, 0, 4);
}

HWY_INLINE SplitCodes codes_of(const quant::BlockQ4& first, const quant::BlockQ4& second, size_t column) {
    return centred(split_bytes(load_nibbles(first, second, column), hn::Set(kWords, kLowNibbles)), 8);
}

HWY_INLINE SplitCodes codes_of(const quant::BlockQ5& first, const quant::BlockQ5& second, size_t column) {
    const uint64_t bits =
        uint64_t{quant::load<uint32_t>(&second.fifth_bits)} << 32 | quant::load<uint32_t>(&first.fifth_bits);
    const auto has_fifth = hn::LoadMaskBits(kBytes, std::bit_cast<quant::Bytes<8>>(bits >> column).data());
    const Words fifths = hn::BitCast(kWords, hn::VecFromMask(kBytes, has_fifth));
    return centred(join_nibbles(load_nibbles(first, second, column), fifths, 5), 16);
}

HWY_INLINE SplitCodes codes_of(const quant::BlockQ8& first, const quant::BlockQ8& second, size_t column) {
    const auto load_codes = [&](const quant::BlockQ8& block) {
        return hn::LoadU(kGroupBytes, reinterpret_cast<const uint8_t*>(&block.codes[column]));
    };
    const Shorts both = hn::BitCast(kShorts, side_by_side(kBytes, load_codes(first), load_codes(second)));
    return {hn::ShiftRight<8>(hn::ShiftLeft<8>(both)), hn::ShiftRight<8>(both)};
}

template <typename Block>
HWY_INLINE Vector scales_of(const Block& first, const Block& second) {
    static_assert(offsetof(Block, scale) == 0);
    if constexpr (kSplitColumns > 32) {
        const auto start = [](const Block& block) {
            return hn::LoadU(hn::Full128<uint8_t>(), reinterpret_cast<const uint8_t*>(&block));
        };
        const auto starts = side_by_side(kGroupBytes, start(first), start(second));
        return widen_halves(hn::TableLookupBytes(starts, hn::Set(kTag<uint16_t>, 0x0100)));
    } else {
        return widen_halves(hn::Set(kTag<uint16_t>, first.scale.bits()));
    }
}

/// kSplitColumns columns from `column` on, in a span of `count` blocks.
template <typename Block>
HWY_INLINE void decode_columns(const Block* blocks, size_t count, size_t column, auto& sums) {
    const Block& first = blocks[column / 32];
    const Block& second = blocks[std::min(column / 32 + 1, count - 1)];  // past the end of a row, the inputs are zero
    sums.add(column, codes_of(first, second, column % 32), scales_of(first, second));
}

template <typename Block>
concept SmallBlock = requires(const Block& block) { block.scale; };

HWY_INLINE void decode_span(const SmallBlock auto* blocks, auto& sums) {
    HWY_UNROLL(16)
    for (size_t i = 0; i < kSpanColumns; i += kSplitColumns) decode_columns(blocks, kSpanColumns / 32, i, sums);
}

}  // namespace vkserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
