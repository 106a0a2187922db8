// The kernels built around exp(): attention, the gate, and sums over logits.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "engine/base/half.h"
#include "engine/base/token.h"
#include "engine/cpu/kernels.h"
#include "engine/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/simd/exponentials.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, like every header that is included once for each instruction set.
#include <hwy/contrib/math/math-inl.h>

#include "engine/cpu/simd/cells-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vkserve::cpu::HWY_NAMESPACE {
namespace {

constexpr float kLowest = std::numeric_limits<float>::lowest();

void silu_gate(const float* gate, const float* up, std::span<float> out) {
    const Vector limit = hn::Set(kFloats, 80);  // keeps the exponential finite
    for (size_t i = 0; i < out.size(); i += kLanes) {
        const size_t left = out.size() - i;
        const Vector x = load(gate + i, left);
        const Vector silu = hn::Div(x, hn::Add(hn::Set(kFloats, 1), hn::Exp(kFloats, hn::Min(hn::Neg(x), limit))));
        store(hn::Mul(silu, load(up + i, left)), &out[i], left);
    }
}

float largest(std::span<const float> values) {
    Vector best = hn::Set(kFloats, kLowest);
    Vector spoiled = hn::Zero(kFloats);  // x - x is zero unless x is infinite or NaN
    for (size_t i = 0; i < values.size(); i += kLanes) {
        const Vector x = load(&values[i], values.size() - i, kLowest);
        best = hn::Max(best, x);
        spoiled = hn::Or(spoiled, hn::Sub(x, x));
    }
    return hn::ReduceMax(kFloats, best) + hn::ReduceSum(kFloats, spoiled);
}

/// Sums exp(value - offset), and stores the terms if `terms` is not null.
float exponentiate(std::span<const float> values, float offset, float* terms) {
    Vector sum = hn::Zero(kFloats);
    Vector lost = sum;  // Kahan's correction: a vocabulary has many terms that are too small to add one by one
    for (size_t i = 0; i < values.size(); i += kLanes) {
        const size_t left = values.size() - i;
        const Vector x = hn::Sub(load(&values[i], left), hn::Set(kFloats, offset));
        const Vector term = hn::IfThenElseZero(hn::FirstN(kFloats, std::min(left, kLanes)), hn::Exp(kFloats, x));
        if (terms != nullptr) store(term, terms + i, left);
        const Vector addend = hn::Add(term, lost);
        const Vector next = hn::Add(sum, addend);
        lost = hn::Sub(addend, hn::Sub(next, sum));
        sum = next;
    }
    return hn::ReduceSum(kFloats, sum);
}

float sum_of_exponentials(std::span<const float> values, float offset) { return exponentiate(values, offset, nullptr); }

HWY_INLINE const std::byte* slab_of(const CachedHead& head, const AttentionTask& task, size_t position) {
    return head.slab + task.pages[position / kPageTokens] * head.page_stride;
}

template <size_t Queries, ops::CacheType Type>
void score_keys(const AttentionTask& task) {
    const size_t size = task.head_size;
    for (size_t p = 0; p < task.context; ++p) {
        const Cell<Type> key(slab_of(task.keys, task, task.first + p), task.head_size, (task.first + p) % kPageTokens);
        Vector sums[Queries];
        HWY_UNROLL(4)
        for (Vector& sum : sums) sum = hn::Zero(kFloats);
        for (size_t i = 0; i < size; i += kLanes) {
            const Vector part = key.at(i, size - i);
            HWY_UNROLL(4)
            for (size_t q = 0; q < Queries; ++q) {
                sums[q] = hn::MulAdd(part, load(task.queries + q * size + i, size - i), sums[q]);
            }
        }
        HWY_UNROLL(4)
        for (size_t q = 0; q < Queries; ++q) {
            task.scores[q * task.context + p] = task.scale * hn::ReduceSum(kFloats, sums[q]);
        }
    }
}

/// Adds up the values, weighted by the scores.
template <size_t Queries, ops::CacheType Type>
void mix_values(const AttentionTask& task) {
    const size_t size = task.head_size;
    std::fill_n(task.out, Queries * size, 0.0F);
    for (size_t first = 0, positions = 0; first < task.context; first += positions) {
        const std::byte* slab = slab_of(task.values, task, task.first + first);
        const size_t skipped = (task.first + first) % kPageTokens;
        positions = std::min(kPageTokens - skipped, task.context - first);
        for (size_t i = 0; i < size; i += kLanes) {
            Vector sums[Queries];
            HWY_UNROLL(4)
            for (Vector& sum : sums) sum = hn::Zero(kFloats);
            for (size_t p = 0; p < positions; ++p) {
                const Vector part = Cell<Type>(slab, task.head_size, skipped + p).at(i, size - i);
                HWY_UNROLL(4)
                for (size_t q = 0; q < Queries; ++q) {
                    sums[q] = hn::MulAdd(part, hn::Set(kFloats, task.scores[q * task.context + first + p]), sums[q]);
                }
            }
            HWY_UNROLL(4)
            for (size_t q = 0; q < Queries; ++q) {
                float* out = task.out + q * size + i;
                store(hn::Add(load(out, size - i), sums[q]), out, size - i);
            }
        }
    }
}

template <size_t Queries>
void attend_with(const AttentionTask& task) {
    using enum ops::CacheType;
    static constexpr std::array kScore{score_keys<Queries, kF16>, score_keys<Queries, kBf16>, score_keys<Queries, kQ8>,
                                       score_keys<Queries, kQ4>};
    static constexpr std::array kMix{mix_values<Queries, kF16>, mix_values<Queries, kBf16>, mix_values<Queries, kQ8>,
                                     mix_values<Queries, kQ4>};
    kScore[static_cast<size_t>(task.keys.type)](task);
    std::array<float, Queries> totals;
    for (size_t q = 0; q < Queries; ++q) {
        const std::span<float> scores(task.scores + q * task.context, task.context);
        if (task.soft_cap != 0) {
            for (float& score : scores) score = task.soft_cap * std::tanh(score / task.soft_cap);
        }
        const float sink = task.sinks != nullptr ? task.sinks[q] : -std::numeric_limits<float>::infinity();
        const float offset = std::max(largest(scores), sink);
        totals[q] = exponentiate(scores, offset, scores.data()) + std::exp(sink - offset);
    }
    kMix[static_cast<size_t>(task.values.type)](task);
    for (size_t q = 0; q < Queries; ++q) {
        for (float& x : std::span(task.out + q * task.head_size, task.head_size)) x /= totals[q];
    }
}

void attend(const AttentionTask& task) {
    static constexpr std::array kByCount{attend_with<1>, attend_with<2>, attend_with<3>, attend_with<kTaskQueries>};
    kByCount[task.count - 1](task);
}

}  // namespace
}  // namespace vkserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vkserve::cpu {

HWY_EXPORT(attend);
void attend(const AttentionTask& task) { HWY_DYNAMIC_DISPATCH(attend)(task); }

HWY_EXPORT(silu_gate);
void silu_gate(const float* gate, const float* up, std::span<float> out) {
    HWY_DYNAMIC_DISPATCH(silu_gate)(gate, up, out);
}

HWY_EXPORT(largest);
float largest(std::span<const float> values) { return HWY_DYNAMIC_DISPATCH(largest)(values); }

HWY_EXPORT(sum_of_exponentials);
float sum_of_exponentials(std::span<const float> values, float offset) {
    return HWY_DYNAMIC_DISPATCH(sum_of_exponentials)(values, offset);
}

}  // namespace vkserve::cpu
#endif
