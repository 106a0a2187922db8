#include "engine/runtime/footprint.h"

#include <algorithm>

#include "engine/base/integers.h"
#include "engine/models/image_pass.h"
#include "engine/quant/tiles.h"
#include "engine/runtime/packed_step.h"
#include "engine/runtime/part_weights.h"
#include "engine/runtime/workspace.h"

namespace vkserve::runtime {
namespace {

constexpr uint64_t kFixedScratchBytes = uint64_t{64} << 20;
constexpr uint64_t kScratchHeaderBytes = uint64_t{32} << 10;

/// As a GPU stores them, which is never less than the file does.
uint64_t tiled_bytes(const models::StoredMatrix& matrix, RowShare share = {}) {
    return ceil_div(share.of(matrix.rows).count, kTileRows) * tile_bytes(*matrix.format, matrix.columns);
}

uint64_t tiled_bytes(const models::Projection& projection, RowShare share = {}) {
    uint64_t bytes = 0;
    for (const models::StoredMatrix& segment : projection.segments) bytes += tiled_bytes(segment, share);
    return bytes;
}

/// The embedding table is never split, nor is an output layer that is that very table.
bool has_own_head(const models::Model& model, const Part& part) {
    return part.head && !model.hyper.encodes && (model.weights.output || !has_table(model, part));
}

uint64_t table_bytes(const models::StoredWeights& weights) {
    return tiled_bytes(weights.embeddings) + (weights.positions ? tiled_bytes(weights.positions->table) : 0) +
           (weights.layer_inputs ? tiled_bytes(weights.layer_inputs->table) : 0);
}

/// Experts are never split either.
uint64_t expert_bytes(const models::Model& model, const Site& site) {
    uint64_t bytes = 0;
    uint32_t index = site.part.first_layer;
    for (const Layer& layer : layers_of(model, site.part)) {
        const bool on_host = std::ranges::binary_search(site.host_experts, index++);
        if (site.role != (on_host ? Role::kExperts : Role::kHome)) continue;
        for (const auto* projection : layer.weights->expert_projections()) bytes += tiled_bytes(projection->weights);
    }
    return bytes;
}

uint64_t weight_bytes(const models::Model& model, const Site& site) {
    const RowShare share = site.rows.value_or(RowShare{});
    uint64_t bytes = has_table(model, site.part) && site.role == Role::kHome ? table_bytes(model.weights) : 0;
    for (const models::Projection* projection : projections_of(model, site.part))
        bytes += tiled_bytes(*projection, share);
    bytes += expert_bytes(model, site);
    return bytes + (has_own_head(model, site.part) ? tiled_bytes(model.weights.head(), share) : 0);
}

/// An executor may copy the input of a product, or of a delta net, into its own format.
uint64_t copied_input_bytes(const models::Hyperparameters& hyper, const Runner::Limits& limits) {
    uint32_t widest = std::max(
        {(hyper.predictor ? 2 : 1) * hyper.width, hyper.layer_input_width, hyper.experts.used * hyper.experts.width});
    for (const models::LayerShape& layer : hyper.layers) {
        widest = std::max({widest, layer.ffn_width, layer.delta ? layer.delta->input_width() : layer.query_width()});
    }
    return sizeof(float) * limits.step_tokens * widest;
}

/// It may copy the logits too, to adjust them.
uint64_t copied_logit_bytes(const models::Hyperparameters& hyper, const Part& part, const Runner::Limits& limits) {
    return part.head ? sizeof(float) * limits.logit_rows() * hyper.vocabulary : 0;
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

/// With the copy of a product's input that an executor may make.
std::vector<uint64_t> encoder_buffers(const models::Projector& projector, const Runner::Limits& limits) {
    std::vector<uint64_t> sizes;
    const models::ImageWorkspace work =
        make_image_workspace(projector, encoder_limits(projector, limits),
                             [&](uint64_t bytes) { return ops::Region{.bytes = sizes.emplace_back(bytes)}; });
    sizes.push_back(work.wide[0].bytes + kScratchHeaderBytes);
    return sizes;
}

Footprint encoder_footprint(const models::Model& model, const Site& site, const Runner::Limits& limits) {
    const models::Projector& projector = *model.projector;
    Footprint footprint{.weights = projector.position_side > 0 ? tiled_bytes(projector.positions) : 0,
                        .step = kFixedScratchBytes};
    for (const models::Projection* projection : projector.projections()) footprint.weights += tiled_bytes(*projection);
    for (const uint64_t bytes : encoder_buffers(projector, limits)) footprint.step += bytes;
    if (site.free_host_bytes > 0) {
        footprint.step += sizeof(float) * limits.cached_image_tokens * model.hyper.images.planes * model.hyper.width;
    }
    return footprint;
}

/// A site of kDrafts, as the draft model sees it.
Site as_home(Site site) {
    site.role = Role::kHome;
    return site;
}

}  // namespace

Runner::Limits draft_limits(const models::Hyperparameters& draft, const Runner::Limits& limits) {
    constexpr uint32_t kMostReadTokens = 512;  // the streams wait for such a step
    return {.step_tokens = std::max(std::min(limits.step_tokens, kMostReadTokens), limits.sequences),
            .sequences = limits.sequences,
            .pages = limits.pages,
            .context = std::min(limits.context, draft.context),
            .window = draft.window(),
            .window_pages = draft.window() > 0 ? limits.pages : 0,
            .states = draft.is_recurrent() ? Runner::kDraftStates * limits.sequences : 0};
}

Footprint footprint_of(const models::Model& model, const Site& site, const Runner::Limits& limits,
                       ops::CacheTypes types) {
    if (site.role == Role::kImages) return encoder_footprint(model, site, limits);
    if (site.role == Role::kDrafts) {
        return footprint_of(*model.draft, as_home(site), draft_limits(model.draft->hyper, limits), {});
    }
    uint64_t step = scratch_bytes(model.hyper, site.part, limits);
    if (site.role != Role::kRows) step += workspace_bytes(model, site.part, limits);
    if (site.role == Role::kStreams) return {.step = step + streamed_weight_bytes(model, site.part)};
    if (site.role == Role::kExperts) return {.weights = expert_bytes(model, site), .step = step};
    if (site.role == Role::kHome) step += max_input_bytes(limits, model.hyper);
    if (site.rows) {
        const ExchangeBytes exchange = exchange_bytes(model, site, limits);
        step += exchange.in + exchange.out;
    }
    const CacheUnits units = cache_units(model, site, types);
    return {.weights = weight_bytes(model, site),
            .cache = limits.pages * units.page + limits.window_pages * units.window_page + limits.states * units.state,
            .step = step};
}

CacheUnits cache_units(const models::Model& model, const Site& site, ops::CacheTypes types) {
    if (site.role == Role::kDrafts) {
        const CacheUnits own = cache_units(*model.draft, as_home(site), {});
        return {.page = own.page + own.window_page};
    }
    CacheUnits units;
    if (site.role != Role::kHome) return units;
    for (const auto& [shape, weights] : layers_of(model, site.part)) {
        (shape->window > 0 ? units.window_page : units.page) += shape->kv_bytes(types) * kPageTokens;
        units.state += shape->state_bytes();
    }
    return units;
}

// Scratch memory is one buffer, in which a copy has summaries and counters beside it.
uint64_t largest_step_buffer(const models::Model& model, const Site& site, const Runner::Limits& limits) {
    if (site.role == Role::kImages) return std::ranges::max(encoder_buffers(*model.projector, limits));
    if (site.role == Role::kDrafts) {
        return largest_step_buffer(*model.draft, as_home(site), draft_limits(model.draft->hyper, limits));
    }
    const Part& part = site.part;
    const uint64_t copy =
        std::max(copied_input_bytes(model.hyper, limits), copied_logit_bytes(model.hyper, part, limits));
    uint64_t largest = std::max(copy + copy / 32 + kScratchHeaderBytes, max_input_bytes(limits, model.hyper));
    make_workspace(model, part, limits, [&](uint64_t bytes) {
        largest = std::max(largest, bytes);
        return ops::Region{};
    });
    for (const models::LayerShape& layer : std::span(model.hyper.layers).subspan(part.first_layer, part.layers)) {
        largest = std::max(largest, limits.states * layer.state_bytes());
    }
    return largest;
}

ExchangeBytes exchange_bytes(const models::Model& model, const Site& site, const Runner::Limits& limits) {
    const auto rows = [&](const models::StoredMatrix& matrix) -> uint64_t {
        return site.rows.value_or(RowShare{}).of(matrix.rows).count;
    };
    uint64_t most_inputs = model.hyper.width;
    uint64_t most_outputs = 0;
    for (const models::Projection* projection : projections_of(model, site.part)) {
        uint64_t outputs = 0;
        for (const models::StoredMatrix& segment : projection->segments) outputs += rows(segment);
        most_inputs = std::max<uint64_t>(most_inputs, projection->inputs());
        most_outputs = std::max(most_outputs, projection->joins_gate() ? outputs / 2 : outputs);
    }
    const uint64_t logits = has_own_head(model, site.part) ? limits.logit_rows() * rows(model.weights.head()) : 0;
    return {.in = site.role == Role::kHome ? 0 : sizeof(float) * limits.step_tokens * most_inputs,
            .out = sizeof(float) * std::max(limits.step_tokens * most_outputs, logits)};
}

uint64_t streamed_weight_bytes(const models::Model& model, const Part& part) {
    uint64_t most = 0;
    for (const models::Projection* projection : projections_of(model, part))
        most = std::max(most, tiled_bytes(*projection));
    return most;
}

}  // namespace vkserve::runtime
