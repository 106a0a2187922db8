#include "engine/ops/coverage.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <utility>

#include "engine/base/strings.h"

namespace vkserve::ops {
namespace {

std::string type_name(const Format& format) { return ascii_lowercase(format.name); }

std::string type_name(CacheTypes types) {
    if (types.keys == types.values) return std::string(name_of(types.keys));
    return fmt::format("{}+{}", name_of(types.keys), name_of(types.values));
}

Label of_rows(std::string op, uint32_t rows, uint32_t width, std::string type = "f32") {
    return {std::move(op), std::move(type), fmt::format("{} rows of {}", rows, width)};
}

Label of_table(std::string op, const Table& table, uint32_t rows) {
    return of_rows(std::move(op), rows, table.width, std::string(table.type ? name_of(*table.type) : "f32"));
}

Label of_heads(std::string op, const auto& on_cache) {
    const Heads& heads = on_cache.heads;
    return {std::move(op), type_name(on_cache.cache.types),
            fmt::format("{}/{} heads of {}, {} rows", heads.query, heads.kv, heads.size, on_cache.rows)};
}

Label of_patches(std::string op, const Patches& patches, bool halves) {
    return {std::move(op), halves ? "f16" : "f32", fmt::format("{} patches of {}", patches.total(), patches.values())};
}

std::string product_shape(uint32_t outputs, uint32_t columns, uint32_t rows) {
    return fmt::format("{} x {}, {} rows", outputs, columns, rows);
}

Label label(const Embed& op) { return of_rows("GET_ROWS", op.rows, op.table.columns, type_name(*op.table.format)); }
Label label(const Norm& op) { return of_rows(op.norm ? "RMS_NORM" : "GET_ROWS", op.rows, op.width); }
Label label(const Hadamard& op) { return of_rows("HADAMARD", op.rows, op.width); }
Label label(const RotateAndCache& op) { return of_heads("ROPE", op); }
Label label(const Attention& op) { return of_heads(op.rotation ? "ROPE+FLASH_ATTN" : "FLASH_ATTN", op); }
Label label(const Sample& op) { return of_rows("SAMPLE", op.rows, op.vocabulary); }
Label label(const Score& op) { return of_rows("LOGPROBS", op.rows, op.vocabulary); }
Label label(const GetRows& op) { return of_table("GET_ROWS", op.table, op.rows); }
Label label(const SetRows& op) { return of_table("SET_ROWS", op.table, op.rows); }
Label label(const LayerNorm& op) { return of_rows("NORM", op.rows, op.width); }
Label label(const Blend& op) { return of_rows("BLEND", op.rows, op.heads * op.width); }
Label label(const SoftMax& op) { return of_rows("SOFT_MAX", op.rows, op.width); }
Label label(const TopK& op) { return of_rows("TOP_K", op.rows, op.width); }
Label label(const Route& op) { return of_rows("MOE_ROUTE", op.rows, op.experts); }
Label label(const SumExperts& op) { return of_rows("MOE_SUM", op.rows, op.width); }
Label label(const Conv2d& op) { return of_patches("CONV_2D", op.patches, op.half_weights); }
Label label(const Pool2d& op) { return of_patches("POOL_2D", op.patches, false); }

Label label(const Im2Col& op) {
    return of_patches(op.patches.has_depth() ? "IM2COL_3D" : "IM2COL", op.patches, op.halves);
}

Label label(const Glu& op) {
    static constexpr std::array kActivations{"SILU", "GELU", "GELU_ERF", "GELU_QUICK", "RELU", "SIGMOID"};
    return of_rows(op.up.empty() ? kActivations.at(static_cast<size_t>(op.activation)) : "GLU", op.rows, op.width);
}

Label label(const DeltaNet& op) {
    const DeltaShape& shape = op.shape;
    return {"DELTA_NET", "f32",
            fmt::format("{}/{} heads of {}, {} rows", shape.value_heads, shape.key_heads, shape.head_size, op.rows)};
}

Label label(const Matmul& op) {
    std::vector<std::string> types;
    for (const Matrix& segment : op.segments) {
        if (std::string type = type_name(*segment.format); std::ranges::count(types, type) == 0) {
            types.push_back(std::move(type));
        }
    }
    return {fmt::format("{}MUL_MAT{}", op.norm ? "RMS_NORM+" : "", is_gate(op.epilogue) ? "+GLU" : ""),
            fmt::to_string(fmt::join(types, "+")), product_shape(op.out_width(), op.columns(), op.rows)};
}

Label label(const BatchedMatmul& op) {
    return {"MUL_MAT", type_name(*op.format),
            fmt::format("{} batches of {}", op.batches.count(), product_shape(op.outputs, op.columns, op.rows))};
}

Label label(const ExpertMatmul& op) {
    return {op.ids.empty() ? "MUL_MAT" : "MUL_MAT_ID", type_name(*op.weights.format),
            fmt::format("{} of {} experts of {}", op.used, op.experts,
                        product_shape(op.outputs(), op.weights.columns, op.rows))};
}

Label label(const ExpertBlock& op) {
    const std::string gate = type_name(*op.gate.matrix.format);
    const std::string down = type_name(*op.down.matrix.format);
    return {"MOE_BLOCK", gate == down ? gate : gate + "+" + down,
            fmt::format("{} of {} experts of {}", op.used, op.experts,
                        product_shape(op.hidden_width(), op.width(), op.rows))};
}

constinit std::atomic<bool> is_counting = false;

struct Counts {
    std::mutex mutex;
    std::map<KernelUse, uint64_t> of_uses;
};

Counts& counts() {
    static Counts all;
    return all;
}

}  // namespace

Label label_of(const Op& op) {
    return std::visit([](const auto& one) { return label(one); }, op);
}

namespace coverage {

void start() { is_counting = true; }
void stop() { is_counting = false; }
bool is_on() { return is_counting; }

void count(std::span<const KernelUse> uses, uint64_t times) {
    if (!is_on()) return;
    const std::scoped_lock lock(counts().mutex);
    for (const KernelUse& use : uses) counts().of_uses[use] += times;
}

std::map<KernelUse, uint64_t> take() {
    const std::scoped_lock lock(counts().mutex);
    return std::exchange(counts().of_uses, {});
}

}  // namespace coverage
}  // namespace vkserve::ops
