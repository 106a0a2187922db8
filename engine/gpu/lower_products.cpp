// BatchedMatmul with the interface of its kernel (see kernels.h), and the ops around the experts' products.

#include <algorithm>

#include "engine/gpu/expert_kernels.h"
#include "engine/gpu/lowering.h"

namespace vkserve::gpu {
namespace {

using kernels::Address;
using kernels::Workgroup;

struct BatchedKernel {
    static constexpr std::string_view kShader = "matmul/batched";
    static constexpr uint32_t kOutputs = 32;  // in one workgroup
    static constexpr uint32_t kRows = 16;
    using Constants = Workgroup;
    struct View {
        uint32_t first;
        ops::View::Strides strides;
        uint32_t outer_repeats, inner_repeats;
    };
    struct Args {
        Address a, b, result;
        View a_view, b_view;
        uint32_t a_type, inner_batches, rows, outputs, columns;
    };
};

}  // namespace

void Lowering::lower(const ops::BatchedMatmul& op) {
    const auto view = [&](const ops::View& operand) {
        return BatchedKernel::View{operand.first, operand.strides, op.batches.outer / operand.batches.outer,
                                   op.batches.inner / operand.batches.inner};
    };
    const std::array types{&formats::f32, &formats::f16, &formats::bf16};
    const auto type = static_cast<uint32_t>(std::ranges::find(types, op.format) - types.begin());
    Launch product = launch<BatchedKernel>(
        {},
        {op.a.data.address, op.b.data.address, op.out.address, view(op.a), view(op.b), type, op.batches.inner, op.rows,
         op.outputs, op.columns},
        {ceil_div(op.outputs, BatchedKernel::kOutputs), ceil_div(op.rows, BatchedKernel::kRows), op.batches.count()});
    product.work.multiply_adds = 1.0 * op.batches.count() * round_up(op.rows, BatchedKernel::kRows) *
                                 round_up(op.outputs, BatchedKernel::kOutputs) * op.columns;
    stages_.push_back({{product}, {op.a.data, op.b.data}, {op.out}});
}

void Lowering::lower(const ops::Route& op) {
    const Launch route = launch<kernels::RouteExperts>(
        {},
        {op.logits.address, address_or_none(op.selection_bias), op.ids.address, op.weights.address, op.experts, op.used,
         op.gating == ops::Gating::kSigmoid, op.gates_chosen, op.renormalises, op.scale},
        {op.rows, 1, 1});
    stages_.push_back({{route}, {op.logits, op.selection_bias}, {op.ids, op.weights}});
}

void Lowering::lower(const ops::SumExperts& op) {
    const Launch sum = launch<kernels::SumExperts>(
        {}, {op.weights.address, op.in.address, op.out.address, op.used, op.width, op.residual},
        {ceil_div(op.width, kernels::kBaselineThreads), op.rows, 1});
    stages_.push_back({{sum}, {op.weights, op.in}, {op.out}});
}

}  // namespace vkserve::gpu
