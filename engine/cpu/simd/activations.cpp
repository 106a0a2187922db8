// What happens to a row on its way into a product, and out of it.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "engine/cpu/integer_kernels.h"
#include "engine/cpu/kernels.h"
#include "engine/cpu/simd/targets.h"
#include "engine/ops/host_executor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/simd/activations.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/simd/shorts-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vkserve::cpu::HWY_NAMESPACE {
namespace {

double sum_of_squares(std::span<const float> values) {
    const hn::Repartition<double, Floats> doubles;
    auto lower_sum = hn::Zero(doubles);
    auto upper_sum = lower_sum;
    for (size_t i = 0; i < values.size(); i += kLanes) {
        const Vector x = load(&values[i], values.size() - i);
        const auto lower = hn::PromoteLowerTo(doubles, x);
        const auto upper = hn::PromoteUpperTo(doubles, x);
        lower_sum = hn::MulAdd(lower, lower, lower_sum);
        upper_sum = hn::MulAdd(upper, upper, upper_sum);
    }
    return hn::ReduceSum(doubles, hn::Add(lower_sum, upper_sum));
}

void rms_norm(std::span<const float> in, const float* weight, float epsilon, float* out) {
    const double mean = sum_of_squares(in) / static_cast<double>(in.size());
    const Vector factor = hn::Set(kFloats, static_cast<float>(1 / std::sqrt(mean + epsilon)));
    for (size_t i = 0; i < in.size(); i += kLanes) {
        const size_t left = in.size() - i;
        store(hn::Mul(hn::Mul(load(&in[i], left), factor), load(weight + i, left)), out + i, left);
    }
}

void round_span(const float* values, InputSpan& span) {
    const Scaling scaling = scaling_of({values, kSpanColumns});
    span.scale = scaling.down;
    alignas(kCacheLine) std::array<float, kSpanColumns / 4> totals;  // each four times
    for (size_t i = 0; i < kSpanColumns; i += kSplitColumns) {
        const SplitCodes codes = round_columns(values, i, scaling.up, span.codes.data());
        PairSums sums;
        sums.add(codes.even, hn::Set(kShorts, 1));
        sums.add(codes.odd, hn::Set(kShorts, 1));
        const Vector eights = hn::Add(sums.total(), hn::Reverse2(kFloats, sums.total()));
        hn::Store(hn::Add(eights, hn::Reverse4(kFloats, eights)), kFloats, &totals[i / 4]);
    }
    for (size_t i = 0; i < span.sums.size(); ++i) span.sums[i] = totals[4 * i];
}

void round_inputs(std::span<const float> row, InputSpan* spans) {
    for (; row.size() >= kSpanColumns; row = row.subspan(kSpanColumns)) round_span(row.data(), *spans++);
    if (row.empty()) return;
    std::array<float, kSpanColumns> padded{};
    std::ranges::copy(row, padded.begin());
    round_span(padded.data(), *spans);
}

void transpose_inputs(const InputSpan* spans, size_t stride, uint32_t rows, InputTile& tile) {
    constexpr size_t kPairs = kSpanColumns / 2;
    constexpr size_t kPaddedPairs =
        kPairs + kCacheLine / sizeof(int32_t);  // keeps the rows in different sets of the cache
    alignas(kCacheLine) std::array<int32_t, kLanes * kPaddedPairs> copy;
    const Ints places = hn::Mul(hn::Iota(kInts, 0), hn::Set(kInts, kPaddedPairs));
    for (size_t first = 0; first < kTileInputs; first += kLanes) {
        for (size_t lane = 0; lane < kLanes; ++lane) {
            const InputSpan& span = spans[std::min<size_t>(first + lane, rows - 1) * stride];
            std::memcpy(&copy[lane * kPaddedPairs], span.codes.data(), sizeof span.codes);
            tile.scales[first + lane] = span.scale;
        }
        for (size_t pair = 0; pair < kPairs; ++pair) {
            hn::Store(hn::GatherIndex(kInts, &copy[pair], places), kInts, &tile.pairs[pair][first]);
        }
    }
}

void scale_and_add(float scale, const float* products, const float* bias, const float* residual, std::span<float> out) {
    for (size_t i = 0; i < out.size(); i += kLanes) {
        const size_t left = out.size() - i;
        const Vector addend = bias != nullptr ? load(bias + i, left) : hn::Zero(kFloats);
        const Vector sum = hn::MulAdd(load(products + i, left), hn::Set(kFloats, scale), addend);
        store(residual != nullptr ? hn::Add(sum, load(residual + i, left)) : sum, &out[i], left);
    }
}

}  // namespace
}  // namespace vkserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vkserve::cpu {

HWY_EXPORT(sum_of_squares);
double sum_of_squares(std::span<const float> values) { return HWY_DYNAMIC_DISPATCH(sum_of_squares)(values); }

HWY_EXPORT(rms_norm);
void normalise(std::span<const float> in, const std::optional<ops::RmsNorm>& norm, float* out) {
    if (norm) {
        HWY_DYNAMIC_DISPATCH(rms_norm)(in, ops::row_of(norm->weight, 0, in.size()).data(), norm->epsilon, out);
    } else {
        std::ranges::copy(in, out);
    }
}

HWY_EXPORT(round_inputs);
void round_inputs(std::span<const float> row, InputSpan* spans) { HWY_DYNAMIC_DISPATCH(round_inputs)(row, spans); }

HWY_EXPORT(transpose_inputs);
void transpose_inputs(const InputSpan* spans, size_t stride, uint32_t rows, InputTile& tile) {
    HWY_DYNAMIC_DISPATCH(transpose_inputs)(spans, stride, rows, tile);
}

HWY_EXPORT(scale_and_add);
void scale_and_add(float scale, const float* products, const float* bias, const float* residual, std::span<float> out) {
    HWY_DYNAMIC_DISPATCH(scale_and_add)(scale, products, bias, residual, out);
}

}  // namespace vkserve::cpu
#endif
