// The layer for multi-token prediction. Its cell for a position is made from that position's state and the next token.

#include "engine/models/pass.h"

namespace vkserve::models {
namespace {

/// The second half of Workspace::halves.
ops::Region state_half(const Pass& pass) { return entries(pass.work.halves, pass.rows, pass.rows, pass.hyper.width); }

/// From the normed states in state_half() to a residual stream of its own, which takes their place.
void join_halves(Pass& pass, const StoredWeights& weights, ops::Region tokens) {
    const Predictor& predictor = weights.predictor.value();
    const uint32_t width = pass.hyper.width;
    const ops::Region embedded = pass.look_up(weights.embeddings, tokens, pass.work.halves);
    pass.blend({.norm = pass.norm(predictor.token_norm), .in = embedded, .out = embedded});
    pass.blend({.norm = pass.norm(predictor.state_norm), .in = state_half(pass), .out = state_half(pass)});
    pass.add(ops::Norm{.in = pass.all_rows(pass.work.halves, 2 * width),
                       .picks = pass.inputs.pairings,
                       .out = pass.all_rows(pass.work.paired, 2 * width),
                       .rows = 2 * pass.rows,
                       .width = width});
    pass.residual_buffer = pass.project(predictor.join, pass.work.paired, pass.work.halves);
}

}  // namespace

void follow_with_predictor(Pass& pass, const StoredWeights& weights) {
    const uint32_t width = pass.hyper.width;
    pass.rows = pass.shape.rows();
    pass.residual_buffer = pass.work.residual;
    pass.blend({.norm = pass.norm(weights.output_norm), .in = pass.residual(), .out = state_half(pass)});
    if (const uint32_t sampled = pass.shape.sampled; sampled > 0) {
        pass.add(ops::Norm{.in = state_half(pass),
                           .picks = pass.inputs.picks,
                           .out = entries(pass.work.drawn_states, 0, sampled, width),
                           .rows = sampled,
                           .width = width});
    }
    join_halves(pass, weights, pass.inputs.next_tokens);
    mix_positions(pass, pass.hyper.predictor.value(), weights.predictor.value().layer, pass.part.predictor,
                  /*caches_only=*/true);
}

ops::Region predict(Pass& pass, const StoredWeights& weights) {
    const Predictor& predictor = weights.predictor.value();
    const LayerShape& shape = pass.hyper.predictor.value();
    pass.add(ops::Norm{.in = pass.work.drawn_states,
                       .picks = pass.inputs.state_rows,
                       .out = state_half(pass),
                       .rows = pass.rows,
                       .width = pass.hyper.width});
    join_halves(pass, weights, pass.inputs.tokens);
    mix_positions(pass, shape, predictor.layer, pass.part.predictor, /*caches_only=*/false);
    join_mixed(pass, shape, predictor.layer, pass.work.attended);
    feed_forward(pass, pass.hyper.layer_count(), predictor.layer);
    const ops::Region states = pass.all_rows(pass.work.drawn_states, pass.hyper.width);
    pass.blend({.norm = pass.norm(predictor.output_norm), .in = pass.residual(), .out = states});
    return states;
}

}  // namespace vkserve::models
