#include "engine/gpu/lowering.h"

#include <algorithm>

#include "engine/quant/tiles.h"

namespace vkserve::gpu {

using kernels::kBaselineThreads;

void Lowering::add(const ops::Op& op) {
    scratch_in_use_ = kCounters * sizeof(uint32_t);
    std::visit(
        [this](const auto& one) {
            ops::check_row_by_row(one);
            if constexpr (requires { one.rows; }) {
                if (one.rows == 0) return;
            }
            lower(one);
        },
        op);
}

ops::Region Lowering::scratch(uint64_t bytes) {
    const ops::Region region{scratch_address_ + scratch_in_use_, bytes};
    scratch_in_use_ += round_up(bytes, kTileAlignment);
    scratch_bytes_ = std::max(scratch_bytes_, scratch_in_use_);
    return region;
}

kernels::Subgroups Lowering::subgroups(uint32_t count) const {
    return {count * device_.features.subgroup_size, device_.features.subgroup_size};
}

void Lowering::lower(const ops::Embed& op) {
    Stage stage{.reads = {op.tokens, op.latest}, .writes = {op.out}};
    for (const auto& [table, first_row] : op.table.pieces()) {
        stage.launches.push_back(launch<kernels::Embed>(
            {.columns = table.columns},
            {table.data.address, op.tokens.address, op.latest.address, op.out.address, table.codebook,
             static_cast<uint32_t>(tile_bytes(*table.format, table.columns)), first_row, table.rows},
            {ceil_div(table.columns, 4 * kBaselineThreads), op.rows, 1}, table.format));
    }
    stages_.push_back(std::move(stage));
}

void Lowering::lower(const ops::Norm& op) {
    const ops::RmsNorm rms = op.norm.value_or(ops::RmsNorm{});
    const Launch norm = launch<kernels::Norm>(
        {.picks = !op.picks.empty(), .normalises = op.norm.has_value()},
        {op.in.address, op.picks.address, rms.weight.address, op.out.address, op.width, rms.epsilon}, {op.rows, 1, 1});
    stages_.push_back({{norm}, {op.in, op.picks, rms.weight}, {op.out}});
}

std::vector<ops::Op> smaller_variants(const ops::Op& op) {
    std::vector<ops::Op> variants;
    const auto add_row_counts = [&](auto product) {
        const uint32_t most = product.rows;
        for (product.rows = 1; product.rows < most; product.rows = tiling_tokens(product.rows + 1)) {
            variants.emplace_back(product);
        }
    };
    if (const auto* matmul = std::get_if<ops::Matmul>(&op)) {
        add_row_counts(*matmul);
    } else if (const auto* experts = std::get_if<ops::ExpertMatmul>(&op)) {
        add_row_counts(*experts);
    } else if (const auto* block = std::get_if<ops::ExpertBlock>(&op)) {
        add_row_counts(*block);
    } else if (const auto* delta = std::get_if<ops::DeltaNet>(&op)) {
        for (const uint32_t rows : {std::min(delta->rows, 1U), delta->rows}) {  // the shortest run and the longest
            auto& variant = std::get<ops::DeltaNet>(variants.emplace_back(*delta));
            variant.rows = rows;
            variant.run_count = 1;
            variant.single_rows = delta->single_rows && rows == 1;
        }
    } else if (const auto* attention = std::get_if<ops::Attention>(&op)) {
        if (attention->rotation) variants.emplace_back(*attention->rotation);  // for a step that attends to nothing
        for (uint32_t rows = 1; rows <= attention->max_run; rows *= 2) {
            auto& variant = std::get<ops::Attention>(variants.emplace_back(*attention));
            variant.rows = variant.max_run = rows;
            variant.run_count = 1;
        }
        auto& first_token = std::get<ops::Attention>(variants.emplace_back(*attention));
        first_token.rows = first_token.run_count = first_token.max_run = first_token.max_context = 1;
        for (uint32_t rows = 2; rows < attention->rows && attention->max_run == 1; rows *= 2) {
            auto& variant = std::get<ops::Attention>(variants.emplace_back(*attention));
            variant.rows = variant.run_count = rows;
        }
    }
    return variants;
}

}  // namespace vkserve::gpu
