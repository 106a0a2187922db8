#include <algorithm>
#include <array>
#include <cstring>

#include "engine/base/integers.h"
#include "engine/cpu/kernels.h"
#include "engine/cpu/simd/targets.h"
#include "engine/quant/blocks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/simd/multiply.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "engine/cpu/simd/decoders-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vkserve::cpu::HWY_NAMESPACE {
namespace {

// Several rows of input meet a panel of decoded weights that fits the first-level cache. Twelve sums, three inputs
// and a weight fill the sixteen registers of AVX2.
constexpr size_t kPanelRows = 4;
constexpr size_t kPanelColumns = 1024;
constexpr size_t kInputsAtOnce = 3;
using Panel = std::array<std::array<float, kPanelColumns>, kPanelRows>;

constexpr size_t kPrefetchBytes = 1024;  // ahead of the weights being read

/// Multiplies the weights with one row of input. Four sums take turns, to hide the latency of an addition.
struct DotSink {
    const float* at;
    Vector a, b, c, d;

    HWY_INLINE void take(size_t column, Vector weights) {
        const Vector sum = hn::MulAdd(weights, hn::LoadU(kFloats, at + column), a);
        a = b;
        b = c;
        c = d;
        d = sum;
    }

    [[nodiscard]] HWY_INLINE float total() const {
        return hn::ReduceSum(kFloats, hn::Add(hn::Add(a, b), hn::Add(c, d)));
    }
};

struct StoreSink {
    float* at;

    HWY_INLINE void take(size_t column, Vector weights) const { hn::StoreU(weights, kFloats, at + column); }
};

template <typename Block>
HWY_INLINE void decode_columns(const std::byte* weights, size_t columns, auto& sink) {
    constexpr size_t kValues = kBlockValues<Block>;
    const auto* block = reinterpret_cast<const Block*>(weights);
    for (const Block* end = block + columns / kValues; block != end; ++block, sink.at += kValues) {
        HWY_UNROLL(4)
        for (size_t line = 0; line < sizeof(Block); line += kCacheLine) {
            hwy::Prefetch(reinterpret_cast<const char*>(reinterpret_cast<uintptr_t>(block) + kPrefetchBytes + line));
        }
        decode(*block, sink);
    }
    if constexpr (sizeof(Block) % kValues == 0) {  // a float format, whose rows can end inside a block
        if (columns % kValues == 0) return;
        Block last{};
        std::memcpy(&last, block, columns % kValues * (sizeof(Block) / kValues));
        decode(last, sink);
    }
}

template <typename Block>
float dot(const Format& /*format*/, const std::byte* weights, size_t columns, const float* input) {
    const Vector zero = hn::Zero(kFloats);
    DotSink sink{input, zero, zero, zero, zero};
    decode_columns<Block>(weights, columns, sink);
    return sink.total();
}

template <typename Block>
void unpack(const Format& /*format*/, const std::byte* weights, size_t columns, float* values) {
    StoreSink sink{values};
    decode_columns<Block>(weights, columns, sink);
}

// These two serve any quantized format, through its plain decoder.

void unpack_plainly(const Format& format, const std::byte* weights, size_t columns, float* values) {
    format.decode(weights, {values, columns});
}

float dot_plainly(const Format& format, const std::byte* weights, size_t columns, const float* input) {
    const Vector zero = hn::Zero(kFloats);
    DotSink sink{input, zero, zero, zero, zero};
    alignas(kCacheLine) std::array<float, kPanelColumns> values;
    for (size_t first = 0; first < columns; first += values.size(), sink.at += values.size()) {
        const size_t count = std::min(values.size(), columns - first);
        unpack_plainly(format, weights + format.row_bytes(first), count, values.data());
        for (size_t i = 0; i < count; i += kLanes) sink.take(i, hn::Load(kFloats, &values[i]));
    }
    return sink.total();
}

struct RowKernels {
    const Format* format;
    float (*dot)(const Format& format, const std::byte* weights, size_t columns, const float* input);
    Unpacker unpack;
};

template <typename Block>
constexpr RowKernels kernels_of(const Format& format) {
    return {&format, dot<Block>, unpack<Block>};
}

RowKernels find_kernels(const Format& format) {
    static constexpr std::array kKernels{
        kernels_of<FloatBlock<float>>(formats::f32),
        kernels_of<FloatBlock<hwy::float16_t>>(formats::f16),
        kernels_of<FloatBlock<hwy::bfloat16_t>>(formats::bf16),
        kernels_of<quant::BlockQ4>(formats::q4_0),
        kernels_of<quant::BlockQ5>(formats::q5_0),
        kernels_of<quant::BlockQ8>(formats::q8_0),
        kernels_of<quant::BlockQ4K>(formats::q4_k),
        kernels_of<quant::BlockQ5K>(formats::q5_k),
        kernels_of<quant::BlockQ6K>(formats::q6_k),
    };
    for (const RowKernels& kernels : kKernels) {
        if (kernels.format == &format) return kernels;
    }
    return {&format, dot_plainly, unpack_plainly};
}

Unpacker unpacker_of(const Format& format) { return find_kernels(format).unpack; }

/// products[r][n] += inputs[r] . panel[n]
template <size_t Rows>
void add_products(const Panel& panel, size_t columns, const float* inputs, size_t stride, float* products) {
    Vector sums[Rows * kPanelRows];
    HWY_UNROLL(12)
    for (Vector& sum : sums) sum = hn::Zero(kFloats);
    for (size_t i = 0; i < columns; i += kLanes) {
        HWY_UNROLL(4)
        for (size_t n = 0; n < kPanelRows; ++n) {
            const Vector weights = hn::Load(kFloats, &panel[n][i]);
            HWY_UNROLL(3)
            for (size_t r = 0; r < Rows; ++r) {
                Vector& sum = sums[r * kPanelRows + n];
                sum = hn::MulAdd(weights, hn::LoadU(kFloats, inputs + r * stride + i), sum);
            }
        }
    }
    HWY_UNROLL(12)
    for (size_t k = 0; k < Rows * kPanelRows; ++k) {
        products[k / kPanelRows * kTaskOutputs + k % kPanelRows] += hn::ReduceSum(kFloats, sums[k]);
    }
}

void multiply_rows(const ProductTask& task, const RowKernels& kernels) {
    static constexpr std::array kAddProducts{add_products<1>, add_products<2>, add_products<kInputsAtOnce>};
    const size_t row_bytes = task.format->row_bytes(task.columns);
    const size_t stride = round_up(task.columns, kInputPadding);
    alignas(kCacheLine) Panel panel;
    std::fill_n(task.products, task.rows * kTaskOutputs, 0.0F);
    for (size_t column = 0; column < task.columns; column += kPanelColumns) {
        const size_t columns = std::min(kPanelColumns, task.columns - column);
        const std::byte* weights = task.weights + task.format->row_bytes(column);
        for (size_t output = 0; output < task.outputs; output += kPanelRows) {
            for (size_t n = 0; n < kPanelRows; ++n) {  // past the end, the last row again
                kernels.unpack(*task.format, weights + std::min<size_t>(output + n, task.outputs - 1) * row_bytes,
                               columns, panel[n].data());
            }
            for (size_t row = 0; row < task.rows; row += kInputsAtOnce) {
                kAddProducts[std::min(kInputsAtOnce, task.rows - row) - 1](panel, columns,
                                                                           task.inputs + row * stride + column, stride,
                                                                           task.products + row * kTaskOutputs + output);
            }
        }
    }
}

void multiply(const ProductTask& task) {
    const RowKernels kernels = find_kernels(*task.format);
    if (task.rows > 1 || task.deterministic) return multiply_rows(task, kernels);
    const size_t row_bytes = task.format->row_bytes(task.columns);
    for (size_t n = 0; n < task.outputs; ++n) {
        task.products[n] = kernels.dot(*task.format, task.weights + n * row_bytes, task.columns, task.inputs);
    }
}

}  // namespace
}  // namespace vkserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vkserve::cpu {

HWY_EXPORT(multiply);
void multiply(const ProductTask& task) { HWY_DYNAMIC_DISPATCH(multiply)(task); }

HWY_EXPORT(unpacker_of);
Unpacker unpacker_of(const Format& format) { return HWY_DYNAMIC_DISPATCH(unpacker_of)(format); }

}  // namespace vkserve::cpu
#endif
