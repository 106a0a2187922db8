// Integer products for many rows of input. A lane belongs to a row of input and weights are broadcast, so weights need
// no transposing and the inner loop is nothing but multiply-adds.

#include <algorithm>
#include <array>

#define VKSERVE_WITH_VNNI
#include "engine/base/integers.h"
#include "engine/cpu/integer_kernels.h"
#include "engine/cpu/kernels.h"
#include "engine/cpu/simd/targets.h"
#include "engine/quant/blocks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/simd/tiles.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/simd/shorts-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vkserve::cpu::HWY_NAMESPACE {
namespace {

// With two vectors of inputs, their sums take half of the registers.
constexpr size_t kOutputsAtOnce = kLanes == 16 ? 8 : 4;

/// One span of one row of weights: value = scale * code.
struct alignas(kCacheLine) WeightSpan {
    std::array<int16_t, kSpanColumns> codes;  // by place_of()
    float scale;
};

HWY_INLINE void round_weights(const float* values, size_t columns, WeightSpan& span) {
    const Scaling scaling = scaling_of({values, columns});
    for (size_t i = 0; i < columns; i += kSplitColumns) round_columns(values, i, scaling.up, span.codes.data());
    span.scale = scaling.down;
}

/// Fills `panel` with a span of each row of weights, and repeats the last up to a multiple of kOutputsAtOnce.
void decode_panel(const TileTask& task, size_t first_column, size_t columns, WeightSpan* panel) {
    const Unpacker unpack = unpacker_of(*task.format);
    const size_t row_bytes = task.format->row_bytes(task.columns);
    const size_t span_bytes = task.format->row_bytes(kSpanColumns);
    const std::byte* weights = task.weights + task.format->row_bytes(first_column);
    // After the last span comes the first of the next rows, which this thread is likely to get.
    const bool is_last = first_column + columns == task.columns;
    const std::byte* next = is_last ? task.weights + task.outputs * row_bytes : weights + span_bytes;
    alignas(kCacheLine) std::array<float, kSpanColumns> values{};
    for (size_t n = 0; n < task.outputs; ++n) {
        for (size_t line = 0; line < span_bytes + kCacheLine; line += kCacheLine) prefetch(next, n * row_bytes + line);
        unpack(*task.format, weights + n * row_bytes, columns, values.data());
        round_weights(values.data(), round_up(columns, kRunColumns), panel[n]);
    }
    std::fill(panel + task.outputs, panel + round_up(task.outputs, kOutputsAtOnce), panel[task.outputs - 1]);
}

/// Adds the products of kOutputsAtOnce rows of weights with the inputs from `lane` on to `sums`, which is
/// [kOutputsAtOnce][kTileInputs]. Meanwhile it fetches an eighth of a tile from `ahead`.
template <size_t Vectors>
HWY_NOINLINE void add_products(const WeightSpan* weights, size_t columns, const InputTile& tile, size_t lane,
                               float* sums, const void* ahead) {
    PairSums products[kOutputsAtOnce][Vectors];
    for (size_t pair = 0; pair < columns / 2; ++pair) {
        prefetch(ahead, pair * (sizeof(tile.pairs[0]) / 8));
        HWY_UNROLL(8)
        for (size_t n = 0; n < kOutputsAtOnce; ++n) {
            const Ints both = hn::Set(kInts, quant::load<int32_t>(&weights[n].codes[2 * pair]));
            HWY_UNROLL(2)
            for (size_t v = 0; v < Vectors; ++v) {
                const Ints inputs = hn::Load(kInts, &tile.pairs[pair][lane + v * kLanes]);
                products[n][v].add(hn::BitCast(kShorts, both), hn::BitCast(kShorts, inputs));
            }
        }
    }
    HWY_UNROLL(8)
    for (size_t n = 0; n < kOutputsAtOnce; ++n) {
        HWY_UNROLL(2)
        for (size_t v = 0; v < Vectors; ++v) {
            const Vector scaled = hn::Mul(products[n][v].total(), hn::Set(kFloats, weights[n].scale));
            const Vector scales = hn::Load(kFloats, &tile.scales[lane + v * kLanes]);
            float* sum = sums + n * kTileInputs + lane + v * kLanes;
            hn::Store(hn::MulAdd(scaled, scales, hn::Load(kFloats, sum)), kFloats, sum);
        }
    }
}

/// From [kTileOutputs][kTileInputs] to [rows][kTileOutputs].
void transpose_sums(float* sums, size_t rows) {
    alignas(kCacheLine) std::array<float, size_t{kTileOutputs} * kTileInputs> copy;
    std::copy_n(sums, copy.size(), copy.begin());
    const Ints places = hn::Mul(hn::Iota(kInts, 0), hn::Set(kInts, kTileInputs));
    for (size_t row = 0; row < rows; ++row) {
        for (size_t n = 0; n < kTileOutputs; n += kLanes) {
            hn::Store(hn::GatherIndex(kFloats, &copy[n * kTileInputs + row], places), kFloats,
                      sums + row * kTileOutputs + n);
        }
    }
}

// A tile stays in the first-level cache while the panel passes by, and the sums stay in the second.
void multiply_tiles(const TileTask& task) {
    const size_t tiles = ceil_div(task.rows, kTileInputs);
    const auto rows_of = [&](size_t tile) { return std::min<size_t>(kTileInputs, task.rows - tile * kTileInputs); };
    const auto sums_of = [&](size_t tile) { return task.products + tile * kTileInputs * kTileOutputs; };
    std::fill(sums_of(0), sums_of(tiles), 0.0F);
    std::array<WeightSpan, kTileOutputs> panel;
    for (size_t first = 0; first < task.columns; first += kSpanColumns) {
        const size_t columns = std::min<size_t>(kSpanColumns, task.columns - first);
        const InputTile* inputs = task.tiles + first / kSpanColumns * task.tile_stride;
        const InputTile* next_span = first + columns < task.columns ? inputs + task.tile_stride : task.tiles;
        decode_panel(task, first, columns, panel.data());
        for (size_t t = 0; t < tiles; ++t) {
            const InputTile& next = t + 1 < tiles ? inputs[t + 1] : *next_span;
            for (size_t n = 0; n < task.outputs; n += kOutputsAtOnce) {
                for (size_t lane = 0; lane < rows_of(t); lane += 2 * kLanes) {
                    const auto add = rows_of(t) - lane > kLanes ? add_products<2> : add_products<1>;
                    add(&panel[n], round_up(columns, kRunColumns), inputs[t], lane, sums_of(t) + n * kTileInputs,
                        &next.pairs[n / 8 * (next.pairs.size() / 8)]);
                }
            }
        }
    }
    for (size_t t = 0; t < tiles; ++t) transpose_sums(sums_of(t), rows_of(t));
}

}  // namespace
}  // namespace vkserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vkserve::cpu {

HWY_EXPORT(multiply_tiles);
void multiply_tiles(const TileTask& task) { HWY_DYNAMIC_DISPATCH(multiply_tiles)(task); }

}  // namespace vkserve::cpu
#endif
