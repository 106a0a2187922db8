// Integer products for a few rows of input. The speed of memory bounds them, so weights are read once and in order.

#include <algorithm>
#include <array>

#define VKSERVE_WITH_VNNI
#include "engine/base/integers.h"
#include "engine/cpu/integer_kernels.h"
#include "engine/cpu/kernels.h"
#include "engine/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/simd/dots.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/simd/integer_decoders-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vkserve::cpu::HWY_NAMESPACE {
namespace {

constexpr size_t kRowsAtOnce = 4;
constexpr size_t kPrefetchBytes = 4096;  // ahead of the weights being read

/// The products of one row of weights with `Rows` rows of input.
template <size_t Rows>
class RowSums {
public:
    HWY_INLINE RowSums(const InputSpan* inputs, size_t stride) : inputs_(inputs), stride_(stride) {
        HWY_UNROLL(4)
        for (size_t r = 0; r < Rows; ++r) span_[r][0] = span_[r][1] = total_[r] = hn::Zero(kFloats);
    }

    HWY_INLINE void add(size_t column, SplitCodes codes, Vector scales) {
        HWY_UNROLL(4)
        for (size_t r = 0; r < Rows; ++r) {
            PairSums sums;
            sums.add(codes.even, hn::Load(kShorts, &input(r).codes[place_of(column)]));
            sums.add(codes.odd, hn::Load(kShorts, &input(r).codes[place_of(column + 1)]));
            Vector& span = span_[r][column / kSplitColumns % 2];
            span = hn::MulAdd(sums.total(), scales, span);
        }
    }

    /// Takes an offset off the weights of each InputSpan::sums from `first` on.
    HWY_INLINE void subtract(size_t first, Vector offsets) {
        HWY_UNROLL(4)
        for (size_t r = 0; r < Rows; ++r) {
            Vector& span = span_[r][first / kLanes % 2];
            span = hn::NegMulAdd(offsets, hn::Load(kFloats, &input(r).sums[first]), span);
        }
    }

    HWY_INLINE void end_span() {
        HWY_UNROLL(4)
        for (size_t r = 0; r < Rows; ++r) {
            total_[r] = hn::MulAdd(hn::Add(span_[r][0], span_[r][1]), hn::Set(kFloats, input(r).scale), total_[r]);
            span_[r][0] = span_[r][1] = hn::Zero(kFloats);
        }
        ++inputs_;
    }

    HWY_INLINE void store(float* products) const {
        HWY_UNROLL(4)
        for (size_t r = 0; r < Rows; ++r) products[r * kTaskOutputs] = hn::ReduceSum(kFloats, total_[r]);
    }

private:
    [[nodiscard]] HWY_INLINE const InputSpan& input(size_t row) const { return inputs_[row * stride_]; }

    const InputSpan* inputs_;
    size_t stride_;
    Vector span_[Rows][2];  // still lacks the scale of the inputs; two sums halve the chain of dependent additions
    Vector total_[Rows];
};

/// Takes `Rows` rows of input, from `first_row` on.
template <typename Block, size_t Rows>
void dot_rows(const DotTask& task, size_t first_row) {
    constexpr size_t kSpanBlocks = SmallBlock<Block> ? kSpanColumns / 32 : 1;
    const size_t spans = ceil_div(task.columns, kSpanColumns);
    const size_t whole_blocks = task.columns / kSpanColumns * kSpanBlocks;
    const size_t last_blocks = task.columns % kSpanColumns / 32;
    const auto* blocks = reinterpret_cast<const Block*>(task.weights);
    const auto fetch_ahead = [&] {
        HWY_UNROLL(5)
        for (size_t line = 0; line < kSpanBlocks * sizeof(Block); line += kCacheLine)
            prefetch(blocks, kPrefetchBytes + line);
    };
    for (size_t n = 0; n < task.outputs; ++n, blocks += last_blocks) {
        RowSums<Rows> sums(task.inputs + first_row * spans, spans);
        for (const Block* end = blocks + whole_blocks; blocks != end; blocks += kSpanBlocks) {
            fetch_ahead();
            decode_span(blocks, sums);
            sums.end_span();
        }
        if constexpr (SmallBlock<Block>) {
            if (last_blocks > 0) {
                fetch_ahead();
                for (size_t i = 0; i < 32 * last_blocks; i += kSplitColumns)
                    decode_columns(blocks, last_blocks, i, sums);
                sums.end_span();
            }
        }
        sums.store(task.products + first_row * kTaskOutputs + n);
    }
}

template <typename Block>
void dot_task(const DotTask& task) {
    size_t row = 0;
    for (; row + kRowsAtOnce <= task.rows; row += kRowsAtOnce) dot_rows<Block, kRowsAtOnce>(task, row);
    for (; row + 2 <= task.rows; row += 2) dot_rows<Block, 2>(task, row);
    if (row < task.rows) dot_rows<Block, 1>(task, row);
}

using DotKernel = void (*)(const DotTask& task);

DotKernel find_dots(const Format* format) {
    if (format == &formats::q4_k) return dot_task<quant::BlockQ4K>;
    if (format == &formats::q5_k) return dot_task<quant::BlockQ5K>;
    if (format == &formats::q6_k) return dot_task<quant::BlockQ6K>;
    if (format == &formats::q4_0) return dot_task<quant::BlockQ4>;
    if (format == &formats::q5_0) return dot_task<quant::BlockQ5>;
    if (format == &formats::q8_0) return dot_task<quant::BlockQ8>;
    return nullptr;
}

}  // namespace
}  // namespace vkserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vkserve::cpu {

HWY_EXPORT(find_dots);
bool has_integer_dots(const Format& format) { return HWY_DYNAMIC_DISPATCH(find_dots)(&format) != nullptr; }
void multiply_dots(const DotTask& task) { HWY_DYNAMIC_DISPATCH(find_dots)(task.format)(task); }

}  // namespace vkserve::cpu
#endif
