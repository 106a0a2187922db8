// The half of a layer that takes each position alone.

#include "engine/models/pass.h"

namespace vkserve::models {
namespace {

/// Into Workspace::hidden. `gate` and `up` have `stride` values from a row to the next.
ops::Glu gated(const Pass& pass, ops::Region gate, ops::Region up, uint32_t width, uint32_t stride) {
    const Gating& gating = pass.hyper.gating;
    return {.activation = gating.activation,
            .limit = gating.limit,
            .up_offset = gating.up_offset,
            .gate = gate,
            .up = up,
            .out = pass.all_rows(pass.work.hidden, width),
            .rows = pass.rows,
            .width = width,
            .stride = stride};
}

/// Returns the input of the down projection.
ops::Region dense_hidden(Pass& pass, const StoredLayer& weights) {
    if (weights.gate_up.joins_gate()) return pass.project(weights.gate_up, pass.residual(), pass.work.hidden);
    const ops::Region product = pass.project(weights.gate_up, pass.residual(), pass.work.gate_up);
    const uint32_t width = weights.down.inputs();
    const uint32_t stride = weights.gate_up.outputs();
    pass.add(gated(pass, product, stride > width ? after(product, width) : ops::Region{}, width, stride));
    return pass.work.hidden;
}

/// Leaves the experts' input in Workspace::normed, and each row's choice in `chosen` and `shares`.
void route(Pass& pass, const Experts& experts) {
    const ExpertShape& shape = pass.hyper.experts;
    pass.blend({.norm = pass.norm(experts.norm),  // first, so that it runs beside the router
                .in = pass.residual(),
                .out = pass.all_rows(pass.work.normed, pass.hyper.width)});
    pass.add(ops::Route{.gates_chosen = true,
                        .logits = pass.project(experts.router, pass.residual(), pass.work.routing),
                        .ids = pass.all_rows(pass.work.chosen, shape.used),
                        .weights = pass.all_rows(pass.work.shares, shape.used),
                        .rows = pass.rows,
                        .experts = shape.count,
                        .used = shape.used});
}

/// After route().
void sum_experts(Pass& pass, const Experts& experts, ops::Region out, bool accumulates) {
    const auto loaded = [&](const ExpertProjection& projection) {
        return ops::ExpertWeights{pass.loaded(projection.weights), pass.loaded(projection.bias),
                                  pass.loaded(projection.scales)};
    };
    const auto [count, used, width] = pass.hyper.experts;
    const Gating& gating = pass.hyper.gating;
    const Workspace& work = pass.work;
    pass.add(ops::ExpertBlock{
        .gate = loaded(experts.gate_up.front()),
        .up = experts.gate_up.size() > 1 ? std::optional(loaded(experts.gate_up.back())) : std::nullopt,
        .down = loaded(experts.down),
        .activation = gating.activation,
        .limit = gating.limit,
        .up_offset = gating.up_offset,
        .residual = accumulates,
        .ids = pass.all_rows(work.chosen, used),
        .shares = pass.all_rows(work.shares, used),
        .in = pass.all_rows(work.normed, pass.hyper.width),
        .out = out,
        .products = pass.all_rows(work.gate_up, 2 * used * width),
        .hidden = pass.all_rows(work.hidden, used * width),
        .answers = pass.all_rows(work.answers, used * pass.hyper.width),
        .rows = pass.rows,
        .experts = count,
        .used = used,
    });
}

/// Adds `dense` to the residual stream, times the sigmoid of its gate.
void add_shared_expert(Pass& pass, const Projection& gate, ops::Region dense) {
    const ops::Region share = pass.project(gate, pass.residual(), pass.work.routing);
    pass.add(ops::Glu{.activation = ops::Activation::kSigmoid,
                      .gate = share,
                      .out = share,
                      .rows = pass.rows,
                      .width = 1,
                      .stride = 1});
    pass.add(ops::SumExperts{.residual = true,
                             .weights = share,
                             .in = dense,
                             .out = pass.residual(),
                             .rows = pass.rows,
                             .used = 1,
                             .width = pass.hyper.width});
}

void mixture(Pass& pass, const StoredLayer& weights, const Experts& experts, float scale) {
    route(pass, experts);
    if (weights.down.empty()) return sum_experts(pass, experts, pass.residual(), /*accumulates=*/true);

    const ops::Region dense = pass.project(weights.down, dense_hidden(pass, weights), pass.work.branch);
    if (!experts.dense_gate.empty()) {
        add_shared_expert(pass, experts.dense_gate, dense);
        return sum_experts(pass, experts, pass.residual(), /*accumulates=*/true);
    }
    const ops::Region sum = pass.all_rows(pass.work.normed, pass.hyper.width);  // whose input has been read by then
    sum_experts(pass, experts, sum, /*accumulates=*/false);
    pass.blend({.norm = pass.norm(experts.dense_norm), .in = dense, .out = dense});
    pass.blend({.norm = pass.norm(experts.sum_norm), .in = sum, .addend = dense, .out = dense});
    pass.join(dense, weights.after_feed_forward, scale);
}

void take_layer_input(Pass& pass, uint32_t layer, const LayerInputGate& weights, float scale) {
    const uint32_t width = pass.hyper.layer_input_width;
    const ops::Region own =
        after(pass.all_rows(pass.work.layer_inputs, pass.hyper.layer_inputs_width()), layer * width);
    ops::Glu op = gated(pass, pass.project(weights.gate, pass.residual(), pass.work.gate_up), own, width, width);
    op.up_stride = pass.hyper.layer_inputs_width();
    pass.add(op);
    pass.project_and_join(weights.output, op.out, weights.closing, scale);
}

}  // namespace

void feed_forward(Pass& pass, uint32_t layer, const StoredLayer& weights) {
    const bool has_input = pass.hyper.layer_input_width > 0;
    const float scale = has_input ? 1 : weights.scale;
    if (weights.experts) {
        mixture(pass, weights, *weights.experts, scale);
    } else {
        pass.project_and_join(weights.down, dense_hidden(pass, weights), weights.after_feed_forward, scale);
    }
    if (has_input) take_layer_input(pass, layer, weights.layer_input, weights.scale);
}

}  // namespace vkserve::models
