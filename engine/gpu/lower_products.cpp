// The ops of ops/products.h and ops/experts.h, and the interface of the former's kernel (see kernels.h).

#include <algorithm>

#include "engine/gpu/expert_kernels.h"
#include "engine/gpu/lowering.h"
#include "engine/quant/tiles.h"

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

/// For an operand that a kernel loads from even when it is absent.
Address address_or_input(ops::Region region, const ops::ExpertMatmul& op) {
    return (region.empty() ? op.in : region).address;
}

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

void Lowering::lower(const ops::ExpertMatmul& op) {
    constexpr uint32_t kTeam = kernels::FormTeams::kTeam;
    const uint32_t slots = op.rows * op.used;
    const Address ids = address_or_input(op.ids, op);
    uint32_t team_count = slots;
    ops::Region teams;
    if (slots >= 2 * op.experts) {  // with fewer, most slots would be alone in their team
        // Each expert can leave one team partly empty, and so can the ids that name none.
        team_count = std::min(slots, (slots + (op.experts + 1) * (kTeam - 1)) / kTeam);
        teams = scratch(uint64_t{team_count} * kTeam * sizeof(uint32_t));
        const Launch sort = launch<kernels::FormTeams>(
            {}, {ids, teams.address, op.experts, op.used, !op.ids.empty(), slots, team_count}, {1, 1, 1});
        stages_.push_back({{sort}, {op.ids.empty() ? op.in : op.ids}, {teams}});
    }

    // The two kernels round differently, so a deterministic ladder keeps to one.
    const bool one_row = op.narrows && teams.empty() && ladder_.one_row && !ladder_.deterministic;
    Stage stage{.reads = {op.in, op.bias, op.scales, op.ids, teams}, .writes = {op.out}};
    for (const auto& [matrix, first_row] : op.weights.pieces()) {
        const bool aligned = matrix.columns % 4 == 0 && op.in.address % 16 == 0;
        const kernels::ExpertProduct::Args args{
            .weights = matrix.data.address,
            .bias = address_or_none(op.bias),
            .scales = address_or_input(op.scales, op),
            .ids = ids,
            .teams = address_or_input(teams, op),
            .source = op.in.address,
            .result = op.out.address,
            .codebook = matrix.codebook,
            .tile_bytes = static_cast<uint32_t>(tile_bytes(*matrix.format, matrix.columns)),
            .first_row = first_row,
            .weight_rows = matrix.rows,
            .outputs = op.outputs(),
            .experts = op.experts,
            .used = op.used,
            .has_ids = !op.ids.empty(),
            .has_teams = !teams.empty(),
            .has_scales = !op.scales.empty(),
            .slots_per_input = op.shared_input ? op.used : 1};
        if (one_row) {
            const OneRowTiling tiling = expert_tiling(device_, *matrix.format, matrix.columns);
            stage.launches.push_back(launch<kernels::OneRowExpertProduct>(
                {subgroups(tiling.subgroups), matrix.columns, aligned, tiling.tiles}, args,
                {slots, ceil_div(op.outputs(), tiling.tiles * kTileRows), 1}, matrix.format));
        } else {
            stage.launches.push_back(launch<kernels::ExpertProduct>(
                {.columns = matrix.columns, .aligned = aligned}, args,
                {team_count, ceil_div(op.outputs(), kernels::ExpertProduct::kOutputs), 1}, matrix.format));
        }
        stage.launches.back().work.multiply_adds = 1.0 * slots * op.outputs() * matrix.columns;
    }
    stages_.push_back(std::move(stage));
}

void Lowering::lower(const ops::SumExperts& op) {
    const Launch sum = launch<kernels::SumExperts>(
        {}, {op.weights.address, op.in.address, op.out.address, op.used, op.width, op.residual},
        {ceil_div(op.width, kernels::kBaselineThreads), op.rows, 1});
    stages_.push_back({{sum}, {op.weights, op.in}, {op.out}});
}

}  // namespace vkserve::gpu
