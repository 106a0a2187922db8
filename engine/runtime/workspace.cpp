#include "engine/runtime/workspace.h"

#include <algorithm>

#include "engine/runtime/packed_step.h"
#include "engine/runtime/part_weights.h"

namespace vkserve::runtime {
namespace {

/// The most values that a row has in each of the buffers that all layers share.
struct RowWidths {
    uint32_t qkv = 0;
    uint32_t mixed = 0;
    uint32_t gate_up = 0;
    uint32_t hidden = 0;
    uint32_t branch = 0;
    uint32_t low_rank = 0;

    void cover(const models::StoredLayer& layer, const models::Hyperparameters& hyper) {
        const uint32_t slot_values = hyper.experts.used * hyper.experts.width;
        qkv = std::max(qkv, layer.input.outputs());
        mixed = std::max(mixed, layer.output.inputs());
        gate_up = std::max({gate_up, layer.gate_up.joins_gate() ? 0 : layer.gate_up.outputs(),
                            layer.output_gate.outputs(), 2 * slot_values, hyper.layer_input_width});
        hidden = std::max({hidden, layer.down.inputs(), slot_values, hyper.layer_input_width});
        if (!layer.after_mixing.weight.empty() || (layer.experts && !layer.down.empty())) branch = hyper.width;
    }
};

RowWidths row_widths(const models::Model& model, const Part& part) {
    RowWidths widths{.gate_up = part.embeddings ? model.hyper.layer_inputs_width() : 0};
    if (model.hyper.images.planes > 1) widths.branch = model.hyper.width;
    for (const Layer& layer : layers_of(model, part)) widths.cover(*layer.weights, model.hyper);
    for (const models::Projection* projection : projections_of(model, part)) {
        if (!projection->adapter.empty()) widths.low_rank = std::max(widths.low_rank, projection->adapter[0].outputs());
    }
    return widths;
}

}  // namespace

models::Workspace make_workspace(const models::Model& model, const Part& part, const Runner::Limits& limits,
                                 const std::function<ops::Region(uint64_t)>& allocate) {
    const models::Hyperparameters& hyper = model.hyper;
    const auto words = [&](uint64_t count) { return count > 0 ? allocate(count * sizeof(float)) : ops::Region{}; };
    const uint64_t rows = limits.step_tokens;
    const uint64_t routed = !layers_of(model, part).empty() && hyper.experts.count > 0 ? rows : 0;
    const uint64_t predicted_width = has_predictor(model, part) ? hyper.width : 0;
    const uint64_t sampled = part.head && !hyper.encodes ? limits.logit_rows() : 0;
    const RowWidths widths = row_widths(model, part);
    return {
        .latest = words(limits.sequences + limits.logit_rows()),
        .residual = words(rows * hyper.width),
        .layer_inputs = words(rows * hyper.layer_inputs_width()),
        .images = words(rows * hyper.width * part.layers_below(hyper.images.planes)),
        .qkv = words(rows * widths.qkv),
        .queries = words(rows * widths.mixed),
        .attended = words(rows * widths.mixed),
        .gate_up = words(rows * widths.gate_up),
        .hidden = words(rows * widths.hidden),
        .branch = words(rows * widths.branch),
        .low_rank = words(rows * widths.low_rank),
        .normed = words(routed * hyper.width),
        .routing = words(routed * hyper.experts.count),
        .chosen = words(routed * hyper.experts.used),
        .shares = words(routed * hyper.experts.used),
        .answers = words(routed * hyper.experts.used * hyper.width),
        .picked = words(sampled * hyper.width),
        .logits = words(sampled * hyper.vocabulary),
        .drawn = words(sampled),
        .logprobs = words(sampled * sizeof(Logprobs) / sizeof(float)),
        .masks = words(sampled * mask_words(hyper.vocabulary)),
        .drawn_states = words(sampled * predicted_width),
        .halves = words(2 * rows * predicted_width),
        .paired = words(2 * rows * predicted_width),
    };
}

}  // namespace vkserve::runtime
