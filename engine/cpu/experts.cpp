#include "engine/cpu/experts.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "engine/base/integers.h"
#include "engine/cpu/kernels.h"
#include "engine/ops/floats.h"
#include "engine/ops/host_executor.h"

namespace vkserve::cpu {

using namespace ops;

void ExpertProducts::form_teams(const ExpertMatmul& op) {
    slots_.resize(size_t{op.rows} * op.used);
    std::iota(slots_.begin(), slots_.end(), 0);
    std::ranges::stable_sort(slots_, {}, [&](uint32_t slot) { return expert_of(op, slot); });
    teams_.clear();
    for (uint32_t i = 0; i < slots_.size(); ++i) {
        const uint32_t expert = expert_of(op, slots_[i]);
        if (teams_.empty() || teams_.back().expert != expert || teams_.back().count == kTaskRows) {
            teams_.push_back({expert, i, 0, ProductKernel::kFloats, 0});
        }
        ++teams_.back().count;
    }
    tile_count_ = 0;
    for (Team& team : teams_) {
        if (op.narrows) team.kernel = product_kernel(*op.weights.format, team.count, deterministic_);
        team.first_tile = tile_count_;
        if (team.kernel == ProductKernel::kTiles) tile_count_ += ceil_div(team.count, kTileInputs);
    }
}

void ExpertProducts::prepare_inputs(const ExpertMatmul& op, const Team& team) {
    const uint32_t columns = op.weights.columns;
    const size_t stride = round_up(columns, kInputPadding);
    const size_t spans = ceil_div(columns, kSpanColumns);
    for (size_t i = team.first; i < team.first + team.count; ++i) {
        const std::span<const float> input = row_of(op.in, op.shared_input ? slots_[i] / op.used : slots_[i], columns);
        if (team.kernel == ProductKernel::kFloats) {
            std::fill_n(std::ranges::copy(input, &floats_[i * stride]).out, stride - columns, 0.0F);
        } else {
            round_inputs(input, &spans_[i * spans]);
        }
    }
    for (uint32_t row = 0; row < team.count && team.kernel == ProductKernel::kTiles; row += kTileInputs) {
        for (size_t span = 0; span < spans; ++span) {
            transpose_inputs(&spans_[(team.first + row) * spans + span], spans, std::min(kTileInputs, team.count - row),
                             tiles_[span * tile_count_ + team.first_tile + row / kTileInputs]);
        }
    }
}

void ExpertProducts::run_strip(const ExpertMatmul& op, const Team& team, uint32_t first_output, uint32_t width) const {
    const uint32_t outputs = std::min(width, op.outputs() - first_output);
    const auto out = [&](size_t member) {
        return row_of(op.out, slots_[team.first + member], op.outputs()).subspan(first_output, outputs);
    };
    if (team.expert >= op.experts) {
        for (size_t m = 0; m < team.count; ++m) std::ranges::fill(out(m), kNan);
        return;
    }

    static_assert(kTaskRows % kTileInputs == 0 && kTileOutputs % kTaskOutputs == 0);
    alignas(64) std::array<float, size_t{kTaskRows} * kTileOutputs> products;  // [member][width]
    const Format* format = op.weights.format;
    const uint32_t columns = op.weights.columns;
    const uint32_t weight_row = team.expert * op.outputs() + first_output;
    const std::byte* weights = row_of(op.weights, weight_row);
    if (team.kernel == ProductKernel::kTiles) {
        multiply_tiles(
            {format, weights, outputs, columns, &tiles_[team.first_tile], tile_count_, team.count, products.data()});
    } else if (team.kernel == ProductKernel::kDots) {
        const InputSpan* inputs = &spans_[size_t{team.first} * ceil_div(columns, kSpanColumns)];
        multiply_dots({format, weights, outputs, columns, inputs, team.count, products.data()});
    } else {
        const float* inputs = &floats_[size_t{team.first} * round_up(columns, kInputPadding)];
        multiply({format, weights, outputs, columns, inputs, team.count, products.data(), deterministic_});
    }
    const float scale = op.scales.empty() ? 1 : element<float>(op.scales, team.expert);
    const float* bias = op.bias.empty() ? nullptr : elements<float>(op.bias, weight_row, outputs).data();
    for (size_t m = 0; m < team.count; ++m) scale_and_add(scale, &products[m * width], bias, nullptr, out(m));
}

void ExpertProducts::compute(const ExpertMatmul& op) {
    if (op.rows == 0) return;
    form_teams(op);
    const auto floats = static_cast<size_t>(std::ranges::count(teams_, ProductKernel::kFloats, &Team::kernel));
    const size_t spans = ceil_div(op.weights.columns, kSpanColumns);
    const auto grow = [](auto& scratch, size_t size) { scratch.resize(std::max(scratch.size(), size)); };
    if (floats > 0) grow(floats_, slots_.size() * round_up(op.weights.columns, kInputPadding));
    if (floats < teams_.size()) grow(spans_, slots_.size() * spans);
    grow(tiles_, tile_count_ * spans);

    const auto teams = static_cast<uint32_t>(teams_.size());
    pool_.run(teams, [&](uint32_t team, uint32_t) { prepare_inputs(op, teams_[team]); });
    const uint32_t strips = ceil_div(op.outputs(), kTileOutputs);
    pool_.run(teams * strips, [&](uint32_t task, uint32_t) {
        const Team& team = teams_[task / strips];
        const uint32_t width = team.kernel == ProductKernel::kTiles ? kTileOutputs : kTaskOutputs;
        const uint32_t start = task % strips * kTileOutputs;
        for (uint32_t first = start; first < std::min(start + kTileOutputs, op.outputs()); first += width) {
            run_strip(op, team, first, width);
        }
    });
}

}  // namespace vkserve::cpu
