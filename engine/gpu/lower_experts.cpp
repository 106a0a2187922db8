// The lowering of ops::ExpertMatmul.

#include <algorithm>

#include "engine/gpu/expert_kernels.h"
#include "engine/gpu/hazards.h"
#include "engine/gpu/lowering.h"
#include "engine/quant/tiles.h"

namespace vkserve::gpu {
namespace {

constexpr uint32_t kMostSortingThreads = 1024;

/// For an operand that a kernel loads from even when it is absent.
kernels::Address address_or_input(ops::Region region, const ops::ExpertMatmul& op) {
    return (region.empty() ? op.in : region).address;
}

/// The number of rows has no say in this, so a deterministic ladder keeps to one kernel.
bool suits_matrices(const ops::ExpertMatmul& op) {
    return op.narrows && op.weights.fits_half && op.outputs() % kTileRows == 0 &&
           (op.out.address | address_or_none(op.bias)) % 16 == 0;
}

bool same_launch(const Launch& a, const Launch& b) {
    return a.pipeline == b.pipeline && a.argument_storage == b.argument_storage && a.grid == b.grid;
}

}  // namespace

/// See shaders/experts/teams.comp.
struct Lowering::Teams {
    uint32_t count = 0;  // enough for any ids
    ops::Region slots;
    ops::Region experts;
};

// With under a slot for each expert, too few share their weights to pay for sorting and narrowing.
bool Lowering::has_few_slots(uint32_t rows, uint32_t used, uint32_t experts) const {
    return rows * used < experts && ladder_.one_row && !ladder_.deterministic && !tuning_.experts;
}

void Lowering::lower(const ops::ExpertMatmul& op) {
    const bool matrices = ladder_.matrix_experts && !ladder_.matrix_products.empty() && suits_matrices(op);
    if (matrices && !has_few_slots(op.rows, op.used, op.experts)) {
        matrix_experts(op);
    } else {
        scalar_experts(op);
    }
}

// A layer's products have the same ids, and its gate and up the same input. Scratch memory is handed out alike for each
// op, so the stage that prepares those may find its results still in place.
void Lowering::drop_last_stage_if_repeated() {
    const Stage& last = stages_.back();
    for (auto earlier = stages_.rbegin() + 1; earlier != stages_.rend(); ++earlier) {
        if (std::ranges::equal(earlier->launches, last.launches, same_launch)) {
            stages_.pop_back();
            return;
        }
        if (overlap(earlier->writes, last.reads) || overlap(earlier->writes, last.writes)) return;
    }
}

Lowering::Teams Lowering::form_teams(const ops::ExpertMatmul& op, uint32_t size, uint32_t threads) {
    const uint32_t slots = op.rows * op.used;
    // Each expert can leave one team partly empty, and so can the ids that name none.
    const uint32_t count = std::min(slots, (slots + (op.experts + 1) * (size - 1)) / size);
    const Teams teams{count, scratch(uint64_t{count} * size * sizeof(uint32_t)), scratch(count * sizeof(uint32_t))};
    const Launch sort =
        launch<kernels::FormTeams>({threads},
                                   {address_or_input(op.ids, op), teams.slots.address, teams.experts.address,
                                    op.experts, op.used, !op.ids.empty(), slots, size, count},
                                   {1, 1, 1});
    stages_.push_back({{sort}, {op.ids.empty() ? op.in : op.ids}, {teams.slots, teams.experts}});
    drop_last_stage_if_repeated();
    return teams;
}

void Lowering::matrix_experts(const ops::ExpertMatmul& op) {
    const uint32_t columns = op.weights.columns;
    const MatrixTiling tiling = tuning_.experts.value_or(expert_matrix_tiling(
        device_, ladder_, {op.outputs(), columns, op.rows, op.experts, op.used, !op.weights.format->codebook.empty()}));
    const Fragments& fragments = ladder_.matrix_products[tiling.shape];
    const uint32_t team_size = tiling.b_tiles * fragments.shape.n;
    const uint32_t outputs = tiling.subgroups / tiling.split * tiling.a_tiles * fragments.shape.m;  // of a workgroup

    // Neither of these two waits for the other.
    const Teams teams = form_teams(op, team_size, std::min(device_.limits.threads, kMostSortingThreads));
    const uint32_t inputs = op.shared_input ? op.rows : op.rows * op.used;
    const uint32_t padded_inputs = round_up(inputs, 8U);
    const Narrowed source = narrow(op.in, std::nullopt, inputs, columns, padded_inputs);
    drop_last_stage_if_repeated();

    Stage stage{.reads = {source.values, source.factors, op.bias, op.scales, teams.slots, teams.experts},
                .writes = {op.out}};
    for (const auto& [matrix, first_row] : op.weights.pieces()) {
        stage.launches.push_back(launch<kernels::MatrixExpertProduct>(
            {subgroups(tiling.subgroups), fragments, columns, tiling.a_tiles, tiling.b_tiles, tiling.split,
             tiling.turns, ladder_.subnormal_halves && suits_subnormals(matrix)},
            {.weights = matrix.data.address,
             .bias = address_or_none(op.bias),
             .scales = (op.scales.empty() ? source.factors : op.scales).address,
             .teams = teams.slots.address,
             .team_experts = teams.experts.address,
             .source = source.values.address,
             .factors = source.factors.address,
             .result = op.out.address,
             .codebook = matrix.codebook,
             .tile_bytes = static_cast<uint32_t>(tile_bytes(*matrix.format, columns)),
             .first_row = first_row,
             .weight_rows = matrix.rows,
             .outputs = op.outputs(),
             .experts = op.experts,
             .has_scales = !op.scales.empty(),
             .slots_per_input = op.shared_input ? op.used : 1,
             .padded_inputs = padded_inputs,
             .weight_bound = power_of_two_above(matrix.bound)},
            {teams.count, ceil_div(op.outputs(), outputs), 1}, matrix.format));
        stage.launches.back().work.multiply_adds =
            1.0 * teams.count * (team_size + kWorkOfAWeight) * op.outputs() * columns;
    }
    stages_.push_back(std::move(stage));
}

void Lowering::scalar_experts(const ops::ExpertMatmul& op) {
    const uint32_t slots = op.rows * op.used;
    Teams teams{.count = slots};
    if (slots >= 2 * op.experts) {  // with fewer, most slots would be alone in their team
        teams = form_teams(op, kernels::ExpertProduct::kTeam, kernels::kBaselineThreads);
    }

    // The two kernels round differently, so a deterministic ladder keeps to one.
    const bool one_row = op.narrows && teams.slots.empty() && ladder_.one_row && !ladder_.deterministic;
    Stage stage{.reads = {op.in, op.bias, op.scales, op.ids, teams.slots}, .writes = {op.out}};
    for (const auto& [matrix, first_row] : op.weights.pieces()) {
        const bool aligned = matrix.columns % 4 == 0 && op.in.address % 16 == 0;
        const kernels::ExpertProduct::Args args{
            .weights = matrix.data.address,
            .bias = address_or_none(op.bias),
            .scales = address_or_input(op.scales, op),
            .ids = address_or_input(op.ids, op),
            .teams = address_or_input(teams.slots, op),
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
            .has_teams = !teams.slots.empty(),
            .has_scales = !op.scales.empty(),
            .slots_per_input = op.shared_input ? op.used : 1};
        if (one_row) {
            const CrewTiling tiling = expert_tiling(device_, *matrix.format, matrix.columns);
            stage.launches.push_back(launch<kernels::OneRowExpertProduct>(
                {subgroups(tiling.split), matrix.columns, aligned, tiling.tiles}, args,
                {slots, ceil_div(op.outputs(), tiling.tiles * kTileRows), 1}, matrix.format));
        } else {
            stage.launches.push_back(launch<kernels::ExpertProduct>(
                {.columns = matrix.columns, .aligned = aligned}, args,
                {teams.count, ceil_div(op.outputs(), kernels::ExpertProduct::kOutputs), 1}, matrix.format));
        }
        stage.launches.back().work.multiply_adds = 1.0 * slots * op.outputs() * matrix.columns;
    }
    stages_.push_back(std::move(stage));
}

}  // namespace vkserve::gpu
