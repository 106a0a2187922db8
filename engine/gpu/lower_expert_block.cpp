// The lowering of ops::ExpertBlock: two dispatches for few slots, and otherwise its parts.

#include "engine/gpu/expert_kernels.h"
#include "engine/gpu/lowering.h"
#include "engine/quant/tiles.h"

namespace vkserve::gpu {
namespace {

/// The kernels take whole tiles of matrices that lie in one piece, and a gate and an up projection that are alike.
bool suits_crews(const ops::ExpertBlock& op) {
    const ops::ExpertWeights& up = op.up ? *op.up : op.gate;
    return op.width() % kTileRows == 0 && op.hidden_width() % kTileRows == 0 && op.gate.matrix.shards.empty() &&
           up.matrix.shards.empty() && op.down.matrix.shards.empty() && up.matrix.format == op.gate.matrix.format &&
           up.scales.empty() == op.gate.scales.empty();
}

/// Where there are none, the kernels still load a word.
kernels::Address scales_of(const ops::ExpertWeights& weights, const ops::ExpertBlock& op) {
    return (weights.scales.empty() ? op.shares : weights.scales).address;
}

uint32_t tile_bytes_of(const ops::Matrix& matrix) {
    return static_cast<uint32_t>(tile_bytes(*matrix.format, matrix.columns));
}

/// `outputs` counts the rows that a slot reads.
Launch described(Launch product, const ops::ExpertBlock& op, const ops::Matrix& matrix, uint32_t outputs) {
    product.weight_rows = op.rows * op.used * outputs;
    product.weight_columns = matrix.columns;
    product.weight_bytes = product.weight_rows * matrix.format->row_bytes(matrix.columns);
    product.work.multiply_adds = 1.0 * product.weight_rows * matrix.columns;
    return product;
}

}  // namespace

void Lowering::lower(const ops::ExpertBlock& op) {
    const std::vector<ops::Op> parts = parts_of(op);
    const bool fuses = has_few_slots(op.rows, op.used, op.experts) && suits_crews(op);
    if (const auto tiling = fuses ? block_tiling(device_, op) : std::nullopt) {
        stages_.push_back(gate_and_up(op, tuning_.expert_gate.value_or(tiling->gate)));
        stages_.push_back(down_and_sum(op, tuning_.expert_down.value_or(tiling->down)));
        return;
    }
    for (const ops::Op& part : parts) add(part);
}

Stage Lowering::gate_and_up(const ops::ExpertBlock& op, const CrewTiling& tiling) {
    const ops::Matrix& gate = op.gate.matrix;
    const ops::ExpertWeights& up = op.up ? *op.up : op.gate;
    const uint32_t outputs = op.hidden_width();
    const uint32_t to_up = op.up ? 0 : outputs;  // rows
    const Launch product = launch<kernels::ExpertGateUp>(
        {{subgroups(tiling.split), gate.columns, op.in.address % 16 == 0, tiling.tiles},
         static_cast<uint32_t>(op.activation)},
        {.gate_weights = gate.data.address,
         .up_weights = up.matrix.data.address + uint64_t{to_up} / kTileRows * tile_bytes_of(gate),
         .gate_bias = address_or_none(op.gate.bias),
         .up_bias = up.bias.empty() ? 0 : up.bias.address + to_up * sizeof(float),
         .gate_scales = scales_of(op.gate, op),
         .up_scales = scales_of(up, op),
         .ids = op.ids.address,
         .source = op.in.address,
         .result = op.hidden.address,
         .codebook = gate.codebook,
         .tile_bytes = tile_bytes_of(gate),
         .outputs = outputs,
         .expert_rows = outputs + to_up,
         .experts = op.experts,
         .used = op.used,
         .has_scales = !op.gate.scales.empty(),
         .limit = op.limit,
         .up_offset = op.up_offset},
        {op.rows * op.used, ceil_div(outputs, tiling.tiles / 2 * kTileRows), 1}, gate.format);
    return {{described(product, op, gate, 2 * outputs)},
            {op.in, op.ids, op.shares, op.gate.bias, op.gate.scales, up.bias, up.scales},
            {op.hidden}};
}

Stage Lowering::down_and_sum(const ops::ExpertBlock& op, const CrewTiling& tiling) {
    const ops::Matrix& down = op.down.matrix;
    const Launch product = launch<kernels::ExpertDown>(
        {{subgroups(tiling.split * op.used), down.columns, op.hidden.address % 16 == 0, tiling.tiles}, op.used},
        {.weights = down.data.address,
         .bias = address_or_none(op.down.bias),
         .scales = scales_of(op.down, op),
         .ids = op.ids.address,
         .shares = op.shares.address,
         .source = op.hidden.address,
         .result = op.out.address,
         .codebook = down.codebook,
         .tile_bytes = tile_bytes_of(down),
         .outputs = op.width(),
         .experts = op.experts,
         .has_scales = !op.down.scales.empty(),
         .residual = op.residual},
        {op.rows, ceil_div(op.width(), tiling.tiles * kTileRows), 1}, down.format);
    return {{described(product, op, down, op.width())},
            {op.hidden, op.ids, op.shares, op.down.bias, op.down.scales},
            {op.out}};
}

}  // namespace vkserve::gpu
