#include "engine/runtime/footprint.h"

#include <algorithm>

#include "engine/base/integers.h"
#include "engine/quant/tiles.h"
#include "engine/runtime/packed_step.h"

namespace vkserve::runtime {
namespace {

constexpr uint64_t kFixedScratchBytes = uint64_t{64} << 20;
constexpr uint64_t kScratchHeaderBytes = uint64_t{32} << 10;

std::span<const models::StoredLayer> layers_of(const models::Model& model, const Part& part) {
    return std::span(model.weights.layers).subspan(part.first_layer, part.layers);
}

/// As a GPU stores them, which is never less than the file does.
uint64_t tiled_bytes(const models::StoredMatrix& matrix, RowShare share = {}) {
    return ceil_div(share.of(matrix.rows).count, kTileRows) * tile_bytes(*matrix.format, matrix.columns);
}

/// The embedding table is never split, nor is an output layer that is that very table.
bool has_own_head(const models::Model& model, const Part& part) {
    return part.head && (model.weights.output || !part.embeddings);
}

uint64_t weight_bytes(const models::Model& model, const Site& site) {
    const RowShare share = site.rows.value_or(RowShare{});
    uint64_t bytes = site.part.embeddings && site.role == Role::kHome ? tiled_bytes(model.weights.embeddings) : 0;
    for (const models::StoredLayer& layer : layers_of(model, site.part)) {
        for (const models::StoredMatrix& matrix : layer.matrices()) bytes += tiled_bytes(matrix, share);
    }
    return bytes + (has_own_head(model, site.part) ? tiled_bytes(model.weights.head(), share) : 0);
}

/// An executor may copy a matmul's input into its own format.
uint64_t copied_input_bytes(const models::Hyperparameters& hyper, const Runner::Limits& limits) {
    return sizeof(float) * limits.step_tokens * std::max({hyper.width, hyper.ffn_width, hyper.query_width()});
}

/// It may copy the logits too, to adjust them.
uint64_t copied_logit_bytes(const models::Hyperparameters& hyper, const Part& part, const Runner::Limits& limits) {
    return part.head ? sizeof(float) * limits.sequences * hyper.vocabulary : 0;
}

uint64_t scratch_bytes(const models::Hyperparameters& hyper, const Part& part, const Runner::Limits& limits) {
    return kFixedScratchBytes + copied_input_bytes(hyper, limits) + copied_logit_bytes(hyper, part, limits);
}

uint64_t workspace_bytes(const models::Model& model, const Part& part, const Runner::Limits& limits) {
    uint64_t total = 0;
    make_workspace(model, part, limits, [&](uint64_t bytes) {
        total += bytes;
        return ops::Region{};
    });
    return total;
}

}  // namespace

Footprint footprint_of(const models::Model& model, const Site& site, const Runner::Limits& limits,
                       ops::CacheTypes types) {
    uint64_t step = scratch_bytes(model.hyper, site.part, limits);
    if (site.role != Role::kRows) step += workspace_bytes(model, site.part, limits);
    if (site.role == Role::kStreams) return {.step = step + streamed_weight_bytes(model, site.part)};
    if (site.role == Role::kHome) step += max_input_bytes(limits);
    if (site.rows) {
        const ExchangeBytes exchange = exchange_bytes(model, site, limits);
        step += exchange.in + exchange.out;
    }
    return {.weights = weight_bytes(model, site), .cache = limits.pages * page_bytes(model, site, types), .step = step};
}

uint64_t page_bytes(const models::Model& model, const Site& site, ops::CacheTypes types) {
    return site.role == Role::kHome ? model.hyper.kv_bytes(types) * kPageTokens * site.part.layers : 0;
}

// Scratch memory is one buffer, in which a copy has summaries and counters beside it.
uint64_t largest_step_buffer(const models::Model& model, const Part& part, const Runner::Limits& limits) {
    const uint64_t copy =
        std::max(copied_input_bytes(model.hyper, limits), copied_logit_bytes(model.hyper, part, limits));
    uint64_t largest = std::max(copy + copy / 32 + kScratchHeaderBytes, max_input_bytes(limits));
    make_workspace(model, part, limits, [&](uint64_t bytes) {
        largest = std::max(largest, bytes);
        return ops::Region{};
    });
    return largest;
}

models::Workspace make_workspace(const models::Model& model, const Part& part, const Runner::Limits& limits,
                                 const std::function<ops::Region(uint64_t)>& allocate) {
    const models::Hyperparameters& hyper = model.hyper;
    const auto words = [&](uint64_t count) { return count > 0 ? allocate(count * sizeof(float)) : ops::Region{}; };
    const uint64_t rows = part.layers > 0 ? limits.step_tokens : 0;
    const uint64_t sampled = part.head ? limits.sequences : 0;
    const bool fused_gates = std::ranges::all_of(layers_of(model, part), &models::StoredLayer::has_plain_gate);
    return {
        .latest = words(2 * limits.sequences),
        .residual = words(uint64_t{limits.step_tokens} * hyper.width),
        .qkv = words(rows * hyper.qkv_width()),
        .queries = words(rows * hyper.query_width()),
        .attended = words(rows * hyper.query_width()),
        .gate_up = words(fused_gates ? 0 : rows * 2 * hyper.ffn_width),
        .hidden = words(rows * hyper.ffn_width),
        .picked = words(sampled * hyper.width),
        .logits = words(sampled * hyper.vocabulary),
        .drawn = words(sampled),
        .logprobs = words(sampled * sizeof(Logprobs) / sizeof(float)),
        .masks = words(sampled * mask_words(hyper.vocabulary)),
    };
}

ExchangeBytes exchange_bytes(const models::Model& model, const Site& site, const Runner::Limits& limits) {
    const auto rows = [&](const models::StoredMatrix& matrix) -> uint64_t {
        return site.rows.value_or(RowShare{}).of(matrix.rows).count;
    };
    uint64_t widest = 0;
    for (const models::StoredLayer& layer : layers_of(model, site.part)) {
        widest = std::max({widest, rows(layer.query) + rows(layer.key) + rows(layer.value), rows(layer.down),
                           rows(layer.gate) * (layer.has_plain_gate() ? 1 : 2)});
    }
    const uint64_t logits = has_own_head(model, site.part) ? limits.sequences * rows(model.weights.head()) : 0;
    return {.in = site.role == Role::kHome ? 0 : copied_input_bytes(model.hyper, limits),
            .out = sizeof(float) * std::max(limits.step_tokens * widest, logits)};
}

uint64_t streamed_weight_bytes(const models::Model& model, const Part& part) {
    uint64_t most = 0;
    for (const models::StoredLayer& layer : layers_of(model, part)) {
        most = std::max({most, tiled_bytes(layer.query) + tiled_bytes(layer.key) + tiled_bytes(layer.value),
                         tiled_bytes(layer.attention_output), tiled_bytes(layer.gate) + tiled_bytes(layer.up),
                         tiled_bytes(layer.down)});
    }
    return most;
}

}  // namespace vkserve::runtime
