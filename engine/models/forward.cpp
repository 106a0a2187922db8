#include "engine/models/forward.h"

#include <cmath>
#include <numbers>
#include <utility>

#include "engine/models/pass.h"

namespace vkserve::models {
namespace {

/// (norm(projection) + sqrt(width) * table) / sqrt(2), for each layer.
void embed_layer_inputs(Pass& pass, const LayerInputs& weights) {
    const ops::Region own = pass.look_up(weights.table, pass.inputs.tokens, pass.work.layer_inputs);
    const float growth = std::sqrt(static_cast<float>(pass.hyper.layer_input_width));
    pass.add(ops::Blend{.norm = pass.norm(weights.norm),
                        .in_scale = 1 / growth,
                        .scale = growth / std::numbers::sqrt2_v<float>,
                        .in = pass.project(weights.projection, pass.residual(), pass.work.gate_up),
                        .addend = own,
                        .out = own,
                        .rows = pass.rows,
                        .heads = pass.hyper.layer_count(),
                        .width = pass.hyper.layer_input_width,
                        .stride = pass.hyper.layer_inputs_width()});
}

void embed(Pass& pass, const StoredWeights& weights) {
    pass.look_up(weights.embeddings, pass.inputs.tokens, pass.residual());
    if (const float scale = pass.hyper.embedding_scale; scale != 1) {
        pass.blend({.scale = scale, .in = pass.residual(), .out = pass.residual()});
    }
    if (const auto& positions = weights.positions) {
        pass.join(pass.look_up(positions->table, pass.inputs.positions, pass.work.branch), positions->closing);
    }
    if (weights.layer_inputs) embed_layer_inputs(pass, *weights.layer_inputs);
}

/// The first plane replaces the images' rows of the residual stream, and a later one adds to them.
void take_in_images(Pass& pass, uint32_t plane) {
    const uint32_t rows = pass.shape.image_rows;
    const uint32_t width = pass.hyper.width;
    const ops::Table residual{.data = pass.residual(), .rows = pass.rows, .width = width};
    ops::Region given = entries(pass.work.images, (plane - pass.part.first_layer) * rows, rows, width);
    if (plane > 0) {
        const ops::Region sums = entries(pass.work.branch, 0, rows, width);
        pass.add(ops::GetRows{residual, pass.inputs.image_rows, sums, rows});
        pass.add(ops::Blend{.in = given, .addend = sums, .out = sums, .rows = rows, .width = width, .stride = width});
        given = sums;
    }
    pass.add(ops::SetRows{residual, pass.inputs.image_rows, given, rows});
}

/// Otherwise the picks are the rows, in order.
bool drops_rows(const StepShape& shape) { return shape.sampled != shape.rows() || shape.has_prompt(); }

ops::Region pick(Pass& pass, ops::Region from, ops::Region to, uint32_t width) {
    const ops::Region picked = entries(to, 0, pass.shape.sampled, width);
    pass.add(ops::Norm{.in = pass.all_rows(from, width),
                       .picks = pass.inputs.picks,
                       .out = picked,
                       .rows = pass.shape.sampled,
                       .width = width});
    return picked;
}

/// From here on, the pass has only the rows that draw, in the order of their draws.
void keep_sampled_rows(Pass& pass) {
    pass.residual_buffer = pick(pass, pass.residual_buffer, pass.work.picked, pass.hyper.width);
    pass.rows = pass.shape.sampled;
}

/// Later steps need only the last layer's cache, and the head needs only the rows that draw.
bool last_layer_picks(const Pass& pass) {
    const bool needs_all_rows = pass.shape.keeps_states || pass.hyper.predictor || !pass.work.layer_inputs.empty();
    return pass.part.head && !pass.part.layers.empty() && !needs_all_rows;
}

void run_layer(Pass& pass, uint32_t layer, const StoredLayer& weights) {
    const LayerShape& shape = pass.hyper.layers[layer];
    const bool picks = layer + 1 == pass.hyper.layer_count() && last_layer_picks(pass);
    const bool caches_only = picks && pass.shape.sampled == 0;
    if (pass.shape.image_rows > 0 && layer < pass.hyper.images.planes) take_in_images(pass, layer);
    mix_positions(pass, shape, weights, pass.part.layers[shape.cache_of.value_or(layer) - pass.part.first_layer],
                  caches_only);
    if (caches_only) return;
    ops::Region mixed = pass.work.attended;
    if (picks && drops_rows(pass.shape)) {
        mixed = pick(pass, mixed, pass.work.queries, shape.mixed_width());  // attention is done with the queries
        keep_sampled_rows(pass);
    }
    join_mixed(pass, shape, weights, mixed);
    feed_forward(pass, layer, weights);
}

ops::Region logits(const Pass& pass) { return entries(pass.work.logits, 0, pass.shape.sampled, pass.hyper.vocabulary); }

void compute_logits(Pass& pass, const StoredMatrix& head, ops::Region states, std::optional<ops::RmsNorm> norm) {
    pass.add(ops::Matmul{
        .segments = {pass.loaded(head)}, .norm = norm, .in = states, .out = logits(pass), .rows = pass.rows});
    if (pass.hyper.logit_cap == 0) return;
    pass.add(ops::Blend{.soft_cap = pass.hyper.logit_cap,
                        .in = logits(pass),
                        .out = logits(pass),
                        .rows = pass.rows,
                        .width = pass.hyper.vocabulary,
                        .stride = pass.hyper.vocabulary});
}

void sample(Pass& pass) {
    const uint32_t rows = pass.shape.sampled;
    const ops::Region drawn = entries<Token>(pass.work.drawn, 0, rows);
    pass.add(ops::Sample{
        .logits = logits(pass),
        .draws = pass.inputs.draws,
        .biases = pass.inputs.lists,
        .recent = pass.inputs.lists,
        .latest = pass.work.latest,
        .out = drawn,
        .rows = rows,
        .vocabulary = pass.hyper.vocabulary,
        .masks = pass.work.masks,
    });
    if (!pass.shape.scored) return;
    pass.add(ops::Score{
        .logits = logits(pass),
        .chosen = drawn,
        .out = entries<Logprobs>(pass.work.logprobs, 0, rows),
        .rows = rows,
        .vocabulary = pass.hyper.vocabulary,
    });
}

}  // namespace

std::vector<ops::Op> forward(const Model& model, const LoadedPart& part, const StepShape& shape,
                             const StepInputs& inputs) {
    Pass pass{{part, model.hyper.norm_epsilon, shape.rows()},
              model.hyper,
              part.workspace,
              shape,
              inputs,
              part.workspace.residual};
    const StoredWeights& weights = model.weights;
    const bool draws = part.head && shape.sampled > 0;
    if (shape.phase == Phase::kPrediction) {
        compute_logits(pass, weights.head(), predict(pass, weights), std::nullopt);
        sample(pass);
        return std::move(pass.ops);
    }
    if (shape.phase != Phase::kDraws) {
        if (part.embeddings) embed(pass, weights);
        for (uint32_t layer = part.first_layer; layer < part.first_layer + part.layers.size(); ++layer) {
            run_layer(pass, layer, weights.layers[layer]);
        }
        if (draws && !last_layer_picks(pass) && drops_rows(shape)) keep_sampled_rows(pass);
        if (draws) compute_logits(pass, weights.head(), pass.residual(), pass.norm(weights.output_norm));
    }
    if (shape.phase != Phase::kLogits) {
        if (draws) sample(pass);
        if (part.head && weights.predictor) follow_with_predictor(pass, weights);
    }
    return std::move(pass.ops);
}

}  // namespace vkserve::models
