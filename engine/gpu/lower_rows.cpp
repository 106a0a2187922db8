// The ops of ops/rows.h, and the interfaces of their kernels (see kernels.h).

#include <algorithm>
#include <bit>

#include "engine/gpu/lowering.h"

namespace vkserve::gpu {
namespace {

using kernels::Address;
using kernels::Flag;
using kernels::kBaselineThreads;
using kernels::Workgroup;

struct LayerNormKernel {
    static constexpr std::string_view kShader = "rows/layer_norm";
    using Constants = Workgroup;
    struct Args {
        Address source, weight, bias, result;
        uint32_t width;
        float epsilon;
    };
};

struct SoftMaxKernel {
    static constexpr std::string_view kShader = "rows/soft_max";
    using Constants = Workgroup;
    struct Args {
        Address source, mask, sinks, result;
        uint32_t width, heads, queries;
        float scale;
    };
};

struct GluKernel {
    static constexpr std::string_view kShader = "rows/glu";
    using Constants = Workgroup;
    struct Args {
        Address gate, up, result;
        uint32_t width, stride, up_stride, activation;
        Flag gated;
        float limit, up_offset;
    };
};

struct TopKKernel {
    static constexpr std::string_view kShader = "rows/top_k";
    static constexpr uint32_t kShare = 1024;  // candidates in one workgroup
    static_assert(kShare >= 2 * ops::kMaxTopK, "each round must leave fewer");
    using Constants = Workgroup;
    struct Args {
        Address source, candidates, winners, values;
        uint32_t width, count, k;
    };
};

/// `in_thread` is the number of values that one thread takes.
template <typename Kernel>
Launch table_launch(const auto& op, ops::Region rows, uint32_t in_thread) {
    const ops::Table& table = op.table;
    return launch<Kernel>({.type = table.type ? static_cast<uint32_t>(*table.type) : Kernel::kF32,
                           .head_size = table.type ? table.layout().head_size : 2},
                          {table.data.address, op.indices.address, rows.address, table.rows, table.width},
                          {ceil_div(table.width, in_thread * kBaselineThreads), op.rows, 1});
}

}  // namespace

void Lowering::lower(const ops::GetRows& op) {
    stages_.push_back({{table_launch<kernels::GetRows>(op, op.out, 1)}, {op.table.data, op.indices}, {op.out}});
}

void Lowering::lower(const ops::SetRows& op) {
    uint32_t in_thread = 1;
    if (op.table.type) in_thread = ops::quantized(*op.table.type) ? ops::kCacheBlock : 2;
    stages_.push_back({{table_launch<kernels::SetRows>(op, op.in, in_thread)}, {op.in, op.indices}, {op.table.data}});
}

void Lowering::lower(const ops::LayerNorm& op) {
    const Launch norm = launch<LayerNormKernel>(
        {}, {op.in.address, address_or_none(op.weight), address_or_none(op.bias), op.out.address, op.width, op.epsilon},
        {op.rows, 1, 1});
    stages_.push_back({{norm}, {op.in, op.weight, op.bias}, {op.out}});
}

void Lowering::lower(const ops::Blend& op) {
    const ops::RmsNorm norm = op.norm.value_or(ops::RmsNorm{});
    // A norm keeps a head in one workgroup, which above the baseline grows until one batch covers it.
    const uint32_t wanted = op.norm && ladder_.one_row ? std::bit_ceil(ceil_div(op.width, kernels::Blend::kBatch)) : 1;
    const uint32_t threads =
        tuning_.blend_threads.value_or(std::clamp(wanted, kBaselineThreads, std::bit_floor(device_.limits.threads)));
    const uint32_t span = op.norm ? op.width : kernels::Blend::kBatch * threads;
    const bool row_scales = !op.row_scales.empty();
    const Launch blend =
        launch<kernels::Blend>({threads},
                               {op.in.address, address_or_none(norm.weight), address_or_none(op.addend), op.out.address,
                                (row_scales ? op.row_scales : op.in).address, op.width, op.stride, span,
                                op.norm.has_value(), row_scales, norm.epsilon, op.in_scale, op.scale, op.soft_cap},
                               {ceil_div(op.width, span), op.heads, op.rows});
    stages_.push_back({{blend}, {op.in, norm.weight, op.addend, op.row_scales}, {op.out}});
}

void Lowering::lower(const ops::SoftMax& op) {
    const Launch soft_max = launch<SoftMaxKernel>({},
                                                  {op.in.address, address_or_none(op.mask), address_or_none(op.sinks),
                                                   op.out.address, op.width, op.heads, op.queries, op.scale},
                                                  {op.rows, 1, 1});
    stages_.push_back({{soft_max}, {op.in, op.mask, op.sinks}, {op.out}});
}

void Lowering::lower(const ops::Glu& op) {
    const bool gated = !op.up.empty();
    const Launch glu = launch<GluKernel>(
        {},
        {op.gate.address, (gated ? op.up : op.gate).address, op.out.address, op.width, op.stride,
         gated ? op.stride_of_up() : op.stride, static_cast<uint32_t>(op.activation), gated, op.limit, op.up_offset},
        {ceil_div(op.width, kBaselineThreads), op.rows, 1});
    stages_.push_back({{glu}, {op.gate, op.up}, {op.out}});
}

// A tournament: each round keeps the best k of every share of the candidates, until one share holds them all.
void Lowering::lower(const ops::TopK& op) {
    ops::Region candidates;
    for (uint32_t count = op.width, shares = 0; shares != 1; count = shares * op.k) {
        shares = ceil_div(count, TopKKernel::kShare);
        const ops::Region winners = shares == 1 ? op.indices : scratch(uint64_t{op.rows} * shares * op.k * 4);
        const ops::Region values = shares == 1 ? op.values : ops::Region{};
        const Launch round = launch<TopKKernel>(
            {}, {op.in.address, candidates.address, winners.address, address_or_none(values), op.width, count, op.k},
            {shares, op.rows, 1});
        stages_.push_back({{round}, {op.in, candidates}, {winners, values}});
        candidates = winners;
    }
}

}  // namespace vkserve::gpu
