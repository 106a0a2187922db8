// The kernels of DeltaNet.

#include "engine/cpu/kernels.h"
#include "engine/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/simd/delta_rule.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, like every header that is included once for each instruction set.
#include <hwy/contrib/math/math-inl.h>

#include "engine/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vkserve::cpu::HWY_NAMESPACE {
namespace {

constexpr size_t kStripVectors = 4;  // independent sums, to hide the latency of a multiply-add

void convolve_channels(const float* taps, std::span<const float* const> rows, std::span<float> out) {
    const Vector limit = hn::Set(kFloats, 80);  // keeps the exponential finite
    for (size_t i = 0; i < out.size(); i += kLanes) {
        const size_t left = out.size() - i;
        Vector x = hn::Zero(kFloats);
        for (size_t t = 0; t < rows.size(); ++t) {
            x = hn::MulAdd(load(taps + t * out.size() + i, left), load(rows[t] + i, left), x);
        }
        store(hn::Div(x, hn::Add(hn::Set(kFloats, 1), hn::Exp(kFloats, hn::Min(hn::Neg(x), limit)))), &out[i], left);
    }
}

/// The columns of the memory do not affect each other. This takes those from `first` on, in vectors of `lanes`.
template <size_t Vectors>
HWY_INLINE void update_strip(const DeltaTask& task, size_t first, size_t lanes) {
    const size_t size = task.size;
    float* const memory = task.memory + first;
    Vector sums[Vectors];
    HWY_UNROLL(4)
    for (Vector& sum : sums) sum = hn::Zero(kFloats);
    for (size_t i = 0; i < size; ++i) {
        const Vector key = hn::Set(kFloats, task.key[i]);
        HWY_UNROLL(4)
        for (size_t v = 0; v < Vectors; ++v)
            sums[v] = hn::MulAdd(key, load(memory + i * size + v * kLanes, lanes), sums[v]);
    }

    const Vector fade = hn::Set(kFloats, task.fade);
    Vector deltas[Vectors];
    HWY_UNROLL(4)
    for (size_t v = 0; v < Vectors; ++v) {
        const Vector missing = hn::NegMulAdd(fade, sums[v], load(task.value + first + v * kLanes, lanes));
        deltas[v] = hn::Mul(hn::Set(kFloats, task.rate), missing);
        sums[v] = hn::Zero(kFloats);
    }
    for (size_t i = 0; i < size; ++i) {
        const Vector key = hn::Set(kFloats, task.key[i]);
        const Vector query = hn::Set(kFloats, task.query[i]);
        HWY_UNROLL(4)
        for (size_t v = 0; v < Vectors; ++v) {
            float* cells = memory + i * size + v * kLanes;
            const Vector updated = hn::MulAdd(key, deltas[v], hn::Mul(fade, load(cells, lanes)));
            store(updated, cells, lanes);
            sums[v] = hn::MulAdd(query, updated, sums[v]);
        }
    }
    HWY_UNROLL(4)
    for (size_t v = 0; v < Vectors; ++v) store(sums[v], task.out + first + v * kLanes, lanes);
}

void update_memory(const DeltaTask& task) {
    constexpr size_t kStrip = kStripVectors * kLanes;
    size_t first = 0;
    for (; first + kStrip <= task.size; first += kStrip) update_strip<kStripVectors>(task, first, kLanes);
    for (; first < task.size; first += kLanes) update_strip<1>(task, first, task.size - first);
}

}  // namespace
}  // namespace vkserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vkserve::cpu {

HWY_EXPORT(convolve_channels);
void convolve_channels(const float* taps, std::span<const float* const> rows, std::span<float> out) {
    HWY_DYNAMIC_DISPATCH(convolve_channels)(taps, rows, out);
}

HWY_EXPORT(update_memory);
void update_memory(const DeltaTask& task) { HWY_DYNAMIC_DISPATCH(update_memory)(task); }

}  // namespace vkserve::cpu
#endif
