#include "engine/cpu/executor.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "engine/base/error.h"
#include "engine/base/host.h"
#include "engine/cpu/attention.h"
#include "engine/cpu/delta.h"
#include "engine/cpu/experts.h"
#include "engine/cpu/image.h"
#include "engine/cpu/kernels.h"
#include "engine/cpu/matmul.h"
#include "engine/cpu/products.h"
#include "engine/cpu/sampler.h"
#include "engine/cpu/thread_pool.h"
#include "engine/ops/coverage.h"
#include "engine/ops/host_executor.h"

namespace vkserve::cpu {
namespace {

using namespace ops;

constexpr uint32_t kMaxThreads = 1024;
constexpr uint32_t kBlendColumns = 8192;  // in a task, where no norm ties a head together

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

/// `count` values of a head, from `column` on.
void blend_part(const Blend& op, uint32_t row, uint32_t head, uint32_t column, uint32_t count) {
    const auto part = [&](Region rows) {
        return elements<float>(rows, uint64_t{row} * op.stride + uint64_t{head} * op.width + column, count);
    };
    double factor = op.in_scale * (op.row_scales.empty() ? 1.0 : element<float>(op.row_scales, row));
    if (op.norm) {
        const double squares = sum_of_squares(part(op.in));
        factor *= std::isfinite(squares) ? 1 / std::sqrt(squares / count + op.norm->epsilon) : squares;
    }
    blend_values({.in = part(op.in).data(),
                  .weight = op.norm && !op.norm->weight.empty() ? row_of(op.norm->weight, 0, count).data() : nullptr,
                  .addend = op.addend.empty() ? nullptr : part(op.addend).data(),
                  .factor = static_cast<float>(factor),
                  .scale = op.scale,
                  .soft_cap = op.soft_cap,
                  .out = part(op.out)});
}

class CpuExecutor final : public HostExecutor {
public:
    CpuExecutor(uint32_t threads, bool deterministic)
        : deterministic_(deterministic), pool_(threads), scratch_(threads) {}

    [[nodiscard]] std::string name() const override { return "CPU"; }

private:
    struct alignas(64) ThreadScratch {
        Sampler sampler;
    };

    void reserve_scratch(const Op& op) override {
        if (const auto* matmul = std::get_if<Matmul>(&op)) {
            multiplier_.reserve(*matmul);
        } else if (const auto* attention = std::get_if<Attention>(&op)) {
            attender_.reserve(*attention);
        } else if (const auto* sample = std::get_if<Sample>(&op)) {
            for (ThreadScratch& own : scratch_) own.sampler.reserve(sample->vocabulary);
        }
    }

    /// An attention's rotation has come as an op of its own.
    void count_coverage(Op op) const {
        if (auto* attention = std::get_if<Attention>(&op)) attention->rotation.reset();
        const KernelUse use{name(), label_of(op)};
        coverage::count({&use, 1});
    }

    void execute(const Op& op) override {
        if (coverage::is_on()) count_coverage(op);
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

    void compute(const Matmul& op) { multiplier_.compute(op); }
    void compute(const BatchedMatmul& op) { products_.compute(op); }
    void compute(const ExpertMatmul& op) { experts_.compute(op); }
    void compute(const DeltaNet& op) { compute_delta_net(op, pool_); }

    void compute(const ExpertBlock& op) {
        for (const Op& part : parts_of(op)) std::visit([this](const auto& typed) { compute(typed); }, part);
    }

    void compute(const RowByRow auto& op) {
        pool_.run(op.rows, [&](uint32_t row, uint32_t) { compute_row(op, row); });
    }

    void compute(const Glu& op) {
        const bool swiglu =
            op.activation == Activation::kSilu && !op.up.empty() && op.limit == kNoLimit && op.up_offset == 0;
        pool_.run(op.rows, [&](uint32_t row, uint32_t) {
            if (op.activation == Activation::kGeluErf) return compute_row(op, row);
            const auto input = [&](Region half, uint64_t stride) {
                return half.empty() ? nullptr : elements<float>(half, row * stride, op.width).data();
            };
            const float* gate = input(op.gate, op.stride);
            const float* up = input(op.up, op.stride_of_up());
            if (swiglu) return silu_gate(gate, up, row_of(op.out, row, op.width));
            activate_and_gate(op, gate, up, row_of(op.out, row, op.width));
        });
    }

    void compute(const Blend& op) {
        if (op.rows == 0) return;
        const uint32_t columns = op.norm ? op.width : kBlendColumns;
        const uint32_t parts = ceil_div(op.width, columns);
        pool_.run(op.rows * op.heads * parts, [&](uint32_t task, uint32_t) {
            const uint32_t column = task % parts * columns;
            blend_part(op, task / parts / op.heads, task / parts % op.heads, column,
                       std::min(columns, op.width - column));
        });
    }

    void compute(const Hadamard& op) {
        pool_.run(op.rows, [&](uint32_t row, uint32_t) { hadamard(row_of(op.data, row, op.width), op.block); });
    }

    void compute(const RotateAndCache& op) {
        check(op);
        pool_.run(op.rows, [&](uint32_t row, uint32_t) { rotate_and_cache(op, row); });
    }

    void compute(const Attention& op) { attender_.compute(op); }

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
    Multiplier multiplier_{pool_, deterministic_};
    Attender attender_{pool_, deterministic_};
    GatheredProducts products_{pool_, deterministic_};
    ExpertProducts experts_{pool_, deterministic_};
    std::vector<ThreadScratch> scratch_;
};

}  // namespace

std::unique_ptr<ops::Executor> make_executor(uint32_t threads, bool deterministic) {
    if (threads > kMaxThreads) fail("{} threads are too many: the limit is {}", threads, kMaxThreads);
    return std::make_unique<CpuExecutor>(threads > 0 ? threads : usable_cores(), deterministic);
}

}  // namespace vkserve::cpu
