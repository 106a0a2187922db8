#include "engine/ops/reference.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <numbers>

#include "engine/base/integers.h"
#include "engine/base/parallel.h"
#include "engine/ops/host_executor.h"
#include "engine/ops/reference_sampling.h"

namespace vkserve::ops {
namespace {

using Vector = std::vector<double>;

Vector widen(std::span<const float> values) { return {values.begin(), values.end()}; }

void narrow(const Vector& values, std::span<float> to) {
    std::ranges::transform(values, to.begin(), [](double value) { return static_cast<float>(value); });
}

Vector normalise(Vector x, const std::optional<RmsNorm>& norm) {
    if (!norm) return x;
    double squares = 0;
    for (const double value : x) squares += value * value;
    const double rms = std::sqrt(squares / static_cast<double>(x.size()) + norm->epsilon);
    for (size_t i = 0; i < x.size(); ++i) x[i] *= element<float>(norm->weight, i) / rms;
    return x;
}

/// `x` is the gate followed by the up projection.
Vector through_gate(const Vector& x, Epilogue epilogue) {
    const Activation activation = epilogue == Epilogue::kSiluGate ? Activation::kSilu : Activation::kGelu;
    Vector out(x.size() / 2);
    for (size_t i = 0; i < out.size(); ++i) out[i] = activate(activation, x[i]) * x[out.size() + i];
    return out;
}

Vector transformed(const Vector& x, uint32_t block) {
    Vector out(x.size());
    for (size_t i = 0; i < x.size(); ++i) {
        const size_t first = i - i % block;
        for (size_t j = 0; j < block; ++j) out[i] += std::popcount(i & j) % 2 == 0 ? x[first + j] : -x[first + j];
        out[i] /= std::sqrt(block);
    }
    return out;
}

void compute(const Embed& op) {
    for (uint32_t r = 0; r < op.rows; ++r) {
        const Token token = resolve(element<Token>(op.tokens, r), op.latest);
        op.table.format->decode(row_of(op.table, token), row_of(op.out, r, op.table.columns));
    }
}

void compute(const Norm& op) {
    for (uint32_t r = 0; r < op.rows; ++r) {
        const uint32_t pick = op.picks.empty() ? r : element<uint32_t>(op.picks, r);
        narrow(normalise(widen(row_of(op.in, pick, op.width)), op.norm), row_of(op.out, r, op.width));
    }
}

void compute(const RowByRow auto& op) {
    for (uint32_t r = 0; r < op.rows; ++r) compute_row(op, r);
}

void compute(const Hadamard& op) {
    for (uint32_t r = 0; r < op.rows; ++r) {
        const std::span<float> row = row_of(op.data, r, op.width);
        narrow(transformed(widen(row), op.block), row);
    }
}

void share_out(uint32_t count, uint32_t threads, const std::function<void(uint32_t)>& task) {
    parallel_for(count, task, std::max(threads, 1U));
}

/// Appends to products[r] the product of inputs[r] with each row of the matrix. Each sum runs from the first column
/// to the last; several rows go side by side only so that an addition need not wait for the one before it.
void append_products(const Matrix& matrix, const std::vector<Vector>& inputs, std::vector<Vector>& products,
                     uint32_t threads) {
    constexpr uint32_t kSideBySide = 8;
    for (Vector& row : products) row.resize(row.size() + matrix.rows);
    share_out(ceil_div(matrix.rows, kSideBySide), threads, [&](uint32_t group) {
        const uint32_t first = group * kSideBySide;
        const uint32_t count = std::min(kSideBySide, matrix.rows - first);
        std::vector<float> decoded(matrix.columns);
        std::vector<std::array<double, kSideBySide>> weights(matrix.columns);
        for (uint32_t n = 0; n < count; ++n) {
            matrix.format->decode(row_of(matrix, first + n), decoded);
            for (size_t i = 0; i < decoded.size(); ++i) weights[i][n] = double{decoded[i]} * matrix.scale;
        }
        for (size_t r = 0; r < inputs.size(); ++r) {
            std::array<double, kSideBySide> sums{};
            for (size_t i = 0; i < weights.size(); ++i) {
#pragma GCC unroll kSideBySide
                for (uint32_t n = 0; n < kSideBySide; ++n) sums[n] += inputs[r][i] * weights[i][n];
            }
            std::copy_n(sums.begin(), count, products[r].end() - matrix.rows + first);
        }
    });
}

void compute(const Matmul& op, uint32_t threads) {
    std::vector<Vector> inputs(op.rows);
    for (uint32_t r = 0; r < op.rows; ++r) inputs[r] = normalise(widen(row_of(op.in, r, op.columns())), op.norm);
    std::vector<Vector> products(op.rows);
    for (const Matrix& segment : op.segments) append_products(segment, inputs, products, threads);
    for (uint32_t r = 0; r < op.rows; ++r) {
        Vector result = is_gate(op.epilogue) ? through_gate(products[r], op.epilogue) : products[r];
        const std::span<float> out = row_of(op.out, r, op.out_width());
        for (size_t n = 0; n < result.size(); ++n) {
            if (!op.bias.empty()) result[n] += element<float>(op.bias, n);
            if (op.epilogue == Epilogue::kResidual) result[n] += out[n];
        }
        narrow(result, out);
    }
}

Vector rotate(Vector head, const RotateAndCache& op, uint32_t row) {
    const size_t pairs = op.pairs();
    for (size_t i = 0; i < pairs; ++i) {
        const double angle = 2 * std::numbers::pi * angle_of(op, row, i) * 0x1p-32;
        const size_t first = op.pairing == RopePairs::kAdjacent ? 2 * i : i;
        const size_t second = op.pairing == RopePairs::kAdjacent ? 2 * i + 1 : i + pairs;
        const double x = head.at(first);
        const double y = head.at(second);
        head[first] = op.magnitude * (x * std::cos(angle) - y * std::sin(angle));
        head[second] = op.magnitude * (x * std::sin(angle) + y * std::cos(angle));
    }
    return head;
}

void compute(const RotateAndCache& op) {
    check(op);
    const Heads& heads = op.heads;
    const uint32_t key_block = hadamard_block(op.cache.types.keys, heads.size);
    const uint32_t value_block = hadamard_block(op.cache.types.values, heads.size);
    for (uint64_t r = 0; r < op.rows; ++r) {
        const auto input = [&](uint32_t h) { return row_of(op.qkv, r * (heads.query + 2 * heads.kv) + h, heads.size); };
        for (uint32_t h = 0; h < heads.query; ++h) {
            narrow(transformed(rotate(normalise(widen(input(h)), op.query_norm), op, r), key_block),
                   row_of(op.queries, r * heads.query + h, heads.size));
        }
        std::vector<float> key(heads.size);
        std::vector<float> value(heads.size);
        for (uint32_t h = 0; h < heads.kv; ++h) {
            const Vector rotated = rotate(normalise(widen(input(heads.query + h)), op.key_norm), op, r);
            narrow(transformed(rotated, key_block), key);
            narrow(transformed(widen(input(heads.query + heads.kv + h)), value_block), value);
            append_to_cache(op.cache, heads, r, h, key, value);
        }
    }
}

void compute(const Attention& op, uint32_t threads) {
    check(op);
    for (const RowRun& run : elements<RowRun>(op.runs, 0, op.run_count)) {
        share_out(run.rows, threads, [&](uint32_t row) {
            for (uint32_t head = 0; head < op.heads.kv; ++head) reference_attend(op, run.first_row + row, head);
        });
    }
}

void compute(const ExpertMatmul& op, uint32_t threads) {
    share_out(op.rows, threads, [&](uint32_t row) { compute_row(op, row); });
}

void compute(const DeltaNet& op, uint32_t threads) {
    if (op.rows == 0) return;
    check(op);
    share_out(op.run_count, threads, [&](uint32_t run) { compute_run(op, run); });
}

template <typename ImageOp>
    requires requires(ImageOp op) { op.patches; }
void compute(const ImageOp& op) {
    check(op);
    for (uint32_t patch = 0; patch < op.patches.total(); ++patch) compute_patch(op, patch);
}

class ReferenceExecutor final : public HostExecutor {
public:
    explicit ReferenceExecutor(uint32_t threads) : threads_(std::max(threads, 1U)) {}

    [[nodiscard]] std::string name() const override { return "Reference"; }

    void operator()(const Matmul& op) const { compute(op, threads_); }
    void operator()(const Attention& op) const { compute(op, threads_); }
    void operator()(const ExpertMatmul& op) const { compute(op, threads_); }
    void operator()(const DeltaNet& op) const { compute(op, threads_); }
    void operator()(const ExpertBlock& op) const {
        for (const Op& part : parts_of(op)) std::visit(*this, part);
    }
    void operator()(const Sample& op) const { reference_sample(op); }
    void operator()(const Score& op) const { reference_score(op); }
    void operator()(const auto& op) const { compute(op); }

private:
    void execute(const Op& op) override { std::visit(*this, op); }

    uint32_t threads_;
};

}  // namespace

std::unique_ptr<Executor> make_reference_executor(uint32_t threads) {
    return std::make_unique<ReferenceExecutor>(threads);
}

}  // namespace vkserve::ops
