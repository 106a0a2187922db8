#include "engine/cpu/executor.h"

#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "engine/base/error.h"
#include "engine/base/host.h"
#include "engine/base/integers.h"
#include "engine/cpu/image.h"
#include "engine/cpu/kernels.h"
#include "engine/cpu/products.h"
#include "engine/cpu/sampler.h"
#include "engine/cpu/thread_pool.h"
#include "engine/ops/host_executor.h"

namespace vkserve::cpu {
namespace {

using namespace ops;

constexpr uint32_t kMaxThreads = 1024;

/// Copies, through the norm if there is one.
void normalise(std::span<const float> in, const std::optional<RmsNorm>& norm, float* out) {
    if (!norm) {
        std::ranges::copy(in, out);
        return;
    }
    double squares = 0;
    for (const double x : in) squares += x * x;
    const auto factor = static_cast<float>(1 / std::sqrt(squares / static_cast<double>(in.size()) + norm->epsilon));
    const std::span<const float> weight = row_of(norm->weight, 0, in.size());
    for (size_t i = 0; i < in.size(); ++i) out[i] = in[i] * factor * weight[i];
}

/// The rotation of every pair of a head in one row.
class Rotation {
public:
    Rotation(const RotateAndCache& op, uint32_t row)
        : pairs_(op.pairs()), adjacent_(op.pairing == RopePairs::kAdjacent) {
        for (size_t i = 0; i < pairs_; ++i) {
            const auto turns = static_cast<int32_t>(angle_of(op, row, i));
            const float angle = static_cast<float>(turns) * (std::numbers::pi_v<float> * 0x1p-31F);
            cosines_.at(i) = op.magnitude * std::cos(angle);
            sines_.at(i) = op.magnitude * std::sin(angle);
        }
    }

    void apply(float* head) const {
        for (size_t i = 0; i < pairs_; ++i) {
            float& x = head[adjacent_ ? 2 * i : i];
            float& y = head[adjacent_ ? 2 * i + 1 : i + pairs_];
            std::tie(x, y) = std::pair(x * cosines_[i] - y * sines_[i], x * sines_[i] + y * cosines_[i]);
        }
    }

private:
    size_t pairs_;
    bool adjacent_;
    std::array<float, kMaxHeadSize / 2> cosines_;
    std::array<float, kMaxHeadSize / 2> sines_;
};

void rotate_and_cache(const RotateAndCache& op, uint32_t row) {
    const Heads& heads = op.heads;
    const Rotation rotation(op, row);
    const uint32_t key_block = hadamard_block(op.cache.types.keys, heads.size);
    const auto input = [&](uint32_t head) {
        return row_of(op.qkv, uint64_t{row} * (heads.query + 2 * heads.kv) + head, heads.size);
    };
    for (uint32_t head = 0; head < heads.query; ++head) {
        float* query = row_of(op.queries, uint64_t{row} * heads.query + head, heads.size).data();
        normalise(input(head), op.query_norm, query);
        rotation.apply(query);
        hadamard({query, heads.size}, key_block);
    }
    for (uint32_t head = 0; head < heads.kv; ++head) {
        std::array<float, kMaxHeadSize> key;
        normalise(input(heads.query + head), op.key_norm, key.data());
        rotation.apply(key.data());
        hadamard({key.data(), heads.size}, key_block);
        std::array<float, kMaxHeadSize> value;
        std::ranges::copy(input(heads.query + heads.kv + head), value.begin());
        hadamard({value.data(), heads.size}, hadamard_block(op.cache.types.values, heads.size));
        append_to_cache(op.cache, heads, row, head, key, value);
    }
}

/// Computes up to kTaskOutputs outputs, all of one segment, for up to kTaskRows rows. `strip` numbers those outputs
/// through the segments.
void multiply_strip(const Matmul& op, const float* inputs, uint32_t first_row, uint32_t strip, bool deterministic) {
    const Matrix* segment = op.segments.data();
    uint32_t segment_start = 0;  // in the output
    for (; strip >= ceil_div(segment->rows, kTaskOutputs); ++segment) {
        strip -= ceil_div(segment->rows, kTaskOutputs);
        segment_start += segment->rows;
    }
    const uint32_t first = strip * kTaskOutputs;
    const uint32_t outputs = std::min(kTaskOutputs, segment->rows - first);
    const uint32_t rows = std::min(kTaskRows, op.rows - first_row);

    std::array<std::array<float, kTaskRows * kTaskOutputs>, 2> products;
    for (uint32_t i = 0; i < (op.epilogue == Epilogue::kSiluGate ? 2 : 1); ++i) {
        multiply({segment[i].format, row_of(segment[i], first), outputs, op.columns(),
                  inputs + size_t{first_row} * round_up(op.columns(), kInputPadding), rows, products[i].data(),
                  deterministic});
        for (size_t r = 0; r < rows && segment[i].scale != 1; ++r) {
            for (float& product : std::span(products[i]).subspan(r * kTaskOutputs, outputs))
                product *= segment[i].scale;
        }
    }
    const float* bias = op.bias.empty() ? nullptr : elements<float>(op.bias, segment_start + first, outputs).data();
    for (size_t r = 0; r < rows; ++r) {
        const std::span<float> out =
            row_of(op.out, first_row + r, op.out_width()).subspan(segment_start + first, outputs);
        const float* product = &products[0][r * kTaskOutputs];
        if (op.epilogue == Epilogue::kSiluGate) {
            silu_gate(product, &products[1][r * kTaskOutputs], out);
            continue;
        }
        for (size_t n = 0; n < outputs; ++n) {
            out[n] = product[n] + (bias != nullptr ? bias[n] : 0) + (op.epilogue == Epilogue::kResidual ? out[n] : 0);
        }
    }
}

/// `count` query heads from `first_head` on, which read one KV head.
void attend_heads(const Attention& op, uint32_t row, uint32_t first_head, uint32_t count, float* scores) {
    const Heads& heads = op.heads;
    const uint32_t first_page = element<RowPlace>(op.cache.places, row).first_page;
    const PositionRange seen = seen_by(op, row);
    if (seen.end > op.max_context) fail("position {} is outside a context of {}", seen.end - 1, op.max_context);
    const uint64_t first = (uint64_t{row} * heads.query + first_head) * heads.size;
    const uint32_t kv_head = first_head / (heads.query / heads.kv);
    const auto head_of = [&](CacheType type, Region half) {
        const uint64_t slab = CacheLayout{type, heads.size}.slab_bytes();
        return CachedHead{type, row_of<std::byte>(half, kv_head, slab).data(), heads.kv * slab};
    };
    attend({
        .queries = elements<float>(op.queries, first, count * heads.size).data(),
        .count = count,
        .head_size = heads.size,
        .scale = op.scale,
        .soft_cap = op.soft_cap,
        .sinks = op.sinks.empty() ? nullptr : elements<float>(op.sinks, first_head, count).data(),
        .keys = head_of(op.cache.types.keys, op.cache.keys),
        .values = head_of(op.cache.types.values, op.cache.values),
        .pages = elements<uint32_t>(op.cache.page_lists, first_page, ceil_div(seen.end, kPageTokens)).data(),
        .first = seen.first,
        .context = seen.end - seen.first,
        .scores = scores,
        .out = elements<float>(op.out, first, count * heads.size).data(),
    });
}

void grow(auto& scratch, size_t size) { scratch.resize(std::max(scratch.size(), size)); }

class CpuExecutor final : public HostExecutor {
public:
    CpuExecutor(uint32_t threads, bool deterministic)
        : deterministic_(deterministic), pool_(threads), scratch_(threads) {}

    [[nodiscard]] std::string name() const override { return "CPU"; }

private:
    struct alignas(64) ThreadScratch {
        std::vector<float> scores;
        Sampler sampler;
    };

    void reserve_scratch(const Op& op) override {
        if (const auto* matmul = std::get_if<Matmul>(&op)) {
            grow(inputs_, size_t{matmul->rows} * round_up(matmul->columns(), kInputPadding));
        } else if (const auto* attention = std::get_if<Attention>(&op)) {
            for (ThreadScratch& own : scratch_) grow(own.scores, size_t{kTaskQueries} * attention->max_context);
        } else if (const auto* sample = std::get_if<Sample>(&op)) {
            for (ThreadScratch& own : scratch_) own.sampler.reserve(sample->vocabulary);
        }
    }

    void execute(const Op& op) override {
        std::visit([this](const auto& typed) { compute(typed); }, op);
    }

    void compute(const Embed& op) {
        pool_.run(op.rows, [&](uint32_t row, uint32_t) {
            const Token token = resolve(element<Token>(op.tokens, row), op.latest);
            op.table.format->decode(row_of(op.table, token), row_of(op.out, row, op.table.columns));
        });
    }

    void compute(const Norm& op) {
        pool_.run(op.rows, [&](uint32_t row, uint32_t) {
            const uint32_t pick = op.picks.empty() ? row : element<uint32_t>(op.picks, row);
            normalise(row_of(op.in, pick, op.width), op.norm, row_of(op.out, row, op.width).data());
        });
    }

    void compute(const Matmul& op) {
        const size_t stride = round_up(op.columns(), kInputPadding);
        pool_.run(op.rows, [&](uint32_t row, uint32_t) {
            float* input = &inputs_[row * stride];
            normalise(row_of(op.in, row, op.columns()), op.norm, input);
            std::fill(input + op.columns(), input + stride, 0.0F);
        });
        uint32_t strips = 0;
        for (const Matrix& segment : op.segments) strips += ceil_div(segment.rows, kTaskOutputs);
        if (op.epilogue == Epilogue::kSiluGate) strips /= 2;
        pool_.run(strips * ceil_div(op.rows, kTaskRows), [&](uint32_t task, uint32_t) {
            multiply_strip(op, inputs_.data(), task / strips * kTaskRows, task % strips, deterministic_);
        });
    }

    void compute(const BatchedMatmul& op) { products_.compute(op); }
    void compute(const ExpertMatmul& op) { products_.compute(op); }

    void compute(const RowByRow auto& op) {
        pool_.run(op.rows, [&](uint32_t row, uint32_t) { compute_row(op, row); });
    }

    void compute(const Glu& op) {
        const bool swiglu =
            op.activation == Activation::kSilu && !op.up.empty() && op.limit == kNoLimit && op.up_offset == 0;
        pool_.run(op.rows, [&](uint32_t row, uint32_t) {
            if (!swiglu) return compute_row(op, row);
            const auto input = [&](Region half) { return elements<float>(half, row * op.stride, op.width).data(); };
            silu_gate(input(op.gate), input(op.up), row_of(op.out, row, op.width));
        });
    }

    void compute(const Hadamard& op) {
        pool_.run(op.rows, [&](uint32_t row, uint32_t) { hadamard(row_of(op.data, row, op.width), op.block); });
    }

    void compute(const RotateAndCache& op) {
        check(op);
        pool_.run(op.rows, [&](uint32_t row, uint32_t) { rotate_and_cache(op, row); });
    }

    /// Takes one row at a time, and always keeps its scores, so `fused` does not matter.
    void compute(const Attention& op) {
        check(op);
        const uint32_t group = op.heads.query / op.heads.kv;
        // Heads in one task share the reading of keys and values, unless that would leave threads without work.
        const uint32_t together = std::clamp(op.rows * op.heads.query / pool_.threads(), 1U, kTaskQueries);
        const uint32_t parts = ceil_div(group, together);
        pool_.run(op.heads.kv * op.rows * parts, [&](uint32_t task, uint32_t thread) {
            const uint32_t in_group = task % parts * together;
            const uint32_t row = task / parts % op.rows;
            const uint32_t kv_head = task / parts / op.rows;
            attend_heads(op, row, kv_head * group + in_group, std::min(together, group - in_group),
                         scratch_[thread].scores.data());
        });
    }

    void compute(const Im2Col& op) { compute_image(op, pool_); }
    void compute(const Conv2d& op) { compute_image(op, pool_); }
    void compute(const Pool2d& op) { compute_image(op, pool_); }

    void compute(const Sample& op) {
        pool_.run(op.rows, [&](uint32_t row, uint32_t thread) { scratch_[thread].sampler.sample(op, row); });
    }

    void compute(const Score& op) {
        pool_.run(op.rows, [&](uint32_t row, uint32_t thread) { scratch_[thread].sampler.score(op, row); });
    }

    bool deterministic_;
    ThreadPool pool_;
    GatheredProducts products_{pool_, deterministic_};
    std::vector<ThreadScratch> scratch_;
    hwy::AlignedVector<float> inputs_;  // a Matmul's, normalised and padded
};

}  // namespace

std::unique_ptr<ops::Executor> make_executor(uint32_t threads, bool deterministic) {
    if (threads > kMaxThreads) fail("{} threads are too many: the limit is {}", threads, kMaxThreads);
    return std::make_unique<CpuExecutor>(threads > 0 ? threads : usable_cores(), deterministic);
}

}  // namespace vkserve::cpu
