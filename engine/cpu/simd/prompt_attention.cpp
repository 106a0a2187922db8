// Attention for many queries at once. A lane belongs to a query and the cache's values are broadcast, so nothing is
// summed across lanes. The soft-max runs along, a page at a time.

#include <algorithm>
#include <array>
#include <limits>

#include "engine/base/integers.h"
#include "engine/cpu/kernels.h"
#include "engine/cpu/simd/targets.h"
#include "engine/ops/attention.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/simd/prompt_attention.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, like every header that is included once for each instruction set.
#include <hwy/contrib/math/math-inl.h>

#include "engine/cpu/simd/cells-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vkserve::cpu::HWY_NAMESPACE {
namespace {

constexpr size_t kRowsAtOnce = kLanes == 16 ? 8 : 4;  // with two vectors each, half of the registers
constexpr float kUnseen = std::numeric_limits<float>::lowest();
constexpr float kNegligible = -60;  // a term this far below the best counts as 0, which keeps out slow subnormals

template <typename T>
struct alignas(kCacheLine) EachQuery : std::array<T, kPromptQueries> {};

/// [position][index in the head]. The padding keeps the rows in different sets of the cache.
constexpr size_t kCellStride = ops::kMaxHeadSize + kCacheLine / sizeof(float);
using Page = std::array<float, kPageTokens * kCellStride>;

/// The cells of a page that any query sees.
struct Seen {
    size_t first;
    size_t end;
};

/// The other cells become zeros, and so does the rest of a head's last vector.
template <ops::CacheType Type>
void widen_cells(const std::byte* slab, uint32_t head_size, Seen seen, Page& page) {
    for (size_t p = 0; p < kPageTokens; ++p) {
        const Cell<Type> cell(slab, head_size, p);
        for (size_t i = 0; i < head_size; i += kLanes) {
            const Vector values = p >= seen.first && p < seen.end ? cell.at(i, head_size - i) : hn::Zero(kFloats);
            hn::Store(values, kFloats, &page[p * kCellStride + i]);
        }
    }
}

/// sums[r] = keep * sums[r] + the sum over i of scalars[r * RowStride + i * TermStride] * terms[i], for kRowsAtOnce
/// rows. Without `keep`, the sums start from zero.
template <size_t RowStride, size_t TermStride>
HWY_INLINE void combine(const float* scalars, std::span<const EachQuery<float>> terms, const EachQuery<float>* keep,
                        EachQuery<float>* sums) {
    for (size_t lane = 0; lane < kPromptQueries; lane += 2 * kLanes) {
        Vector totals[2 * kRowsAtOnce];
        HWY_UNROLL(16)
        for (size_t k = 0; k < 2 * kRowsAtOnce; ++k) {
            const size_t at = lane + k % 2 * kLanes;
            totals[k] = keep != nullptr ? hn::Mul(hn::Load(kFloats, &(*keep)[at]), hn::Load(kFloats, &sums[k / 2][at]))
                                        : hn::Zero(kFloats);
        }
        for (size_t i = 0; i < terms.size(); ++i) {
            HWY_UNROLL(16)
            for (size_t k = 0; k < 2 * kRowsAtOnce; ++k) {
                const Vector scalar = hn::Set(kFloats, scalars[k / 2 * RowStride + i * TermStride]);
                totals[k] = hn::MulAdd(scalar, hn::Load(kFloats, &terms[i][lane + k % 2 * kLanes]), totals[k]);
            }
        }
        HWY_UNROLL(16)
        for (size_t k = 0; k < 2 * kRowsAtOnce; ++k) hn::Store(totals[k], kFloats, &sums[k / 2][lane + k % 2 * kLanes]);
    }
}

HWY_INLINE Vector weight_of(Vector score, Vector best) {
    const Vector floor = hn::Set(kFloats, kNegligible);
    const Vector below = hn::Max(hn::Sub(score, best), floor);
    return hn::IfThenElseZero(hn::Gt(below, floor), hn::Exp(kFloats, below));
}

class PromptAttention {
public:
    /// Lanes past the task's queries repeat its last.
    explicit PromptAttention(const PromptTask& task) : task_(task) {
        for (size_t lane = 0; lane < kPromptQueries; ++lane) {
            const PromptQuery& query = task.queries[std::min(lane, task.queries.size() - 1)];
            for (size_t i = 0; i < task.head_size; ++i) queries_[i][lane] = query.query[i];
            first_[lane] = query.first;
            end_[lane] = query.end;
            best_[lane] = query.sink != nullptr ? *query.sink : kUnseen / 2;
            total_[lane] = query.sink != nullptr ? 1 : 0;
            spoiled_[lane] = 0 * best_[lane];
        }
        std::fill_n(mix_.begin(), round_up(task.head_size, kRowsAtOnce), EachQuery<float>{});
    }

    bool run() {
        const size_t first = std::ranges::min(first_);
        const size_t end = std::ranges::max(end_);
        for (size_t start = first - first % kPageTokens; start < end; start += kPageTokens) {
            const Seen seen{first - std::min(first, start), end - start};
            widen(task_.keys, start, seen);
            for (size_t p = 0; p < kPageTokens; p += kRowsAtOnce) {
                combine<kCellStride, 1>(&page_[p * kCellStride], {queries_.data(), task_.head_size}, nullptr,
                                        &scores_[p]);
            }
            for (size_t lane = 0; lane < kPromptQueries; lane += kLanes) weigh(start, lane);
            widen(task_.values, start, seen);
            for (size_t i = 0; i < task_.head_size; i += kRowsAtOnce) {
                combine<1, kCellStride>(&page_[i], scores_, &keep_, &mix_[i]);
            }
        }
        return finish();
    }

private:
    void widen(const CachedHead& head, size_t start, Seen seen) {
        using enum ops::CacheType;
        static constexpr std::array kByType{widen_cells<kF16>, widen_cells<kBf16>, widen_cells<kQ8>, widen_cells<kQ4>};
        const std::byte* slab = head.slab + task_.pages[start / kPageTokens] * head.page_stride;
        kByType[static_cast<size_t>(head.type)](slab, task_.head_size, seen, page_);
    }

    /// Turns the scores of the page at position `start` into weights, for one vector of queries.
    void weigh(size_t start, size_t lane) {
        const auto first = hn::Load(kTag<uint32_t>, &first_[lane]);
        const auto end = hn::Load(kTag<uint32_t>, &end_[lane]);
        const Vector cap = hn::Set(kFloats, task_.soft_cap);
        const Vector old_best = hn::Load(kFloats, &best_[lane]);
        Vector best = old_best;
        Vector spoiled = hn::Load(kFloats, &spoiled_[lane]);
        for (size_t p = 0; p < kPageTokens; ++p) {
            Vector score = hn::Mul(hn::Load(kFloats, &scores_[p][lane]), hn::Set(kFloats, task_.scale));
            spoiled = hn::MulAdd(score, hn::Zero(kFloats), spoiled);
            if (task_.soft_cap != 0) score = hn::Mul(cap, hn::Tanh(kFloats, hn::Div(score, cap)));
            const auto position = hn::Set(kTag<uint32_t>, static_cast<uint32_t>(start + p));
            const auto sees = hn::AndNot(hn::Lt(position, first), hn::Lt(position, end));
            score = hn::IfThenElse(hn::RebindMask(kFloats, sees), score, hn::Set(kFloats, kUnseen));
            hn::Store(score, kFloats, &scores_[p][lane]);
            best = hn::Max(best, score);
        }
        Vector sum = hn::Zero(kFloats);
        for (EachQuery<float>& scores : scores_) {
            const Vector weight = weight_of(hn::Load(kFloats, &scores[lane]), best);
            hn::Store(weight, kFloats, &scores[lane]);
            sum = hn::Add(sum, weight);
        }
        const Vector keep = weight_of(old_best, best);
        hn::Store(keep, kFloats, &keep_[lane]);
        hn::Store(hn::MulAdd(keep, hn::Load(kFloats, &total_[lane]), sum), kFloats, &total_[lane]);
        hn::Store(best, kFloats, &best_[lane]);
        hn::Store(spoiled, kFloats, &spoiled_[lane]);
    }

    bool finish() {
        for (size_t lane = 0; lane < kPromptQueries; lane += kLanes) {
            const Vector inverse = hn::Div(hn::Set(kFloats, 1), hn::Load(kFloats, &total_[lane]));
            Vector spoiled = hn::Load(kFloats, &spoiled_[lane]);
            for (size_t i = 0; i < task_.head_size; ++i) {
                const Vector out = hn::Mul(hn::Load(kFloats, &mix_[i][lane]), inverse);
                hn::Store(out, kFloats, &mix_[i][lane]);
                spoiled = hn::MulAdd(out, hn::Zero(kFloats), spoiled);
            }
            if (!hn::AllFalse(kFloats, hn::IsNaN(spoiled))) return false;
        }
        for (size_t lane = 0; lane < task_.queries.size(); ++lane) {
            float* out = task_.queries[lane].out;
            for (size_t i = 0; i < task_.head_size; ++i) out[i] = mix_[i][lane];
        }
        return true;
    }

    std::array<EachQuery<float>, ops::kMaxHeadSize> queries_;
    std::array<EachQuery<float>, ops::kMaxHeadSize> mix_;  // of the values so far, by weight
    std::array<EachQuery<float>, kPageTokens> scores_;     // of this page, and then its weights
    EachQuery<uint32_t> first_;
    EachQuery<uint32_t> end_;
    EachQuery<float> best_;     // score so far; a weight is exp(score - best)
    EachQuery<float> total_;    // of the weights so far
    EachQuery<float> keep_;     // what this page's best makes of the earlier weights
    EachQuery<float> spoiled_;  // NaN after a score that is not finite, and until then zero
    alignas(kCacheLine) Page page_;
    const PromptTask& task_;
};

bool attend_prompt(const PromptTask& task) { return PromptAttention(task).run(); }

}  // namespace
}  // namespace vkserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vkserve::cpu {

HWY_EXPORT(attend_prompt);
bool attend_prompt(const PromptTask& task) { return HWY_DYNAMIC_DISPATCH(attend_prompt)(task); }

}  // namespace vkserve::cpu
#endif
