// The half of a layer in which positions meet.

#include "engine/models/pass.h"

namespace vkserve::models {
namespace {

class Mixer {
public:
    Mixer(Pass& pass, const LayerShape& shape, const StoredLayer& weights, const LoadedPart::Memory& memory)
        : pass_(pass), step_(pass.shape), shape_(shape), weights_(weights), memory_(memory) {}

    void mix(bool caches_only) {
        if (caches_only && shape_.cache_of) return;
        projected_ = pass_.project(weights_.input, pass_.residual(), pass_.work.qkv);
        if (shape_.delta) {
            if (step_.single.rows > 0) pass_.add(delta_net(*shape_.delta, step_.single, 0));
            if (step_.longer.rows > 0) pass_.add(delta_net(*shape_.delta, step_.longer, step_.single.rows));
            return;
        }
        adjust_heads();
        if (!step_.has_prompt() && shape_.has_cache() && !caches_only) {
            ops::Attention decoding = attention(step_.single);
            decoding.rotation = rotation();
            return pass_.add(decoding);
        }
        pass_.add(rotation());
        if (caches_only) return;
        if (step_.single.rows > 0) pass_.add(attention(step_.single));
        if (step_.longer.rows > 0) pass_.add(attention(step_.longer, step_.single.rows, step_.single.runs));
        if (const RunGroup& mutual = step_.mutual; mutual.rows > 0) {
            ops::Attention both_ways = attention(mutual, step_.rows() - mutual.rows, step_.runs() - mutual.runs);
            both_ways.causal = false;
            pass_.add(both_ways);
        }
    }

private:
    /// `first` counts both rows and runs, since only runs of one row come before a group.
    [[nodiscard]] ops::DeltaNet delta_net(const ops::DeltaShape& delta, const RunGroup& group, uint32_t first) const {
        return {
            .shape = delta,
            .taps = pass_.loaded(weights_.delta.taps),
            .decays = pass_.loaded(weights_.delta.decays),
            .step_bias = pass_.loaded(weights_.delta.step_bias),
            .norm = {pass_.loaded(weights_.delta.norm), pass_.hyper.norm_epsilon},
            .in = entries(projected_, first, group.rows, delta.input_width()),
            .runs = entries<ops::RowRun>(pass_.inputs.runs, first, group.runs),
            .run_states = entries<ops::RunStates>(pass_.inputs.run_states, first, group.runs),
            .states = memory_.states,
            .out = entries(pass_.work.attended, first, group.rows, delta.value_width()),
            .rows = group.rows,
            .run_count = group.runs,
            .single_rows = group.max_run == 1,
        };
    }

    /// Scaling a query commutes with its rotation, so both happen before it.
    void adjust_heads() {
        const auto in_place = [&](ops::Blend op, uint32_t first_value, uint32_t heads) {
            op.in = op.out = after(projected_, first_value);
            op.rows = pass_.rows;
            op.heads = heads;
            op.width = shape_.heads.size;
            op.stride = weights_.input.outputs();
            pass_.add(op);
        };
        if (pass_.hyper.query_growth) in_place({.row_scales = pass_.inputs.query_scales}, 0, shape_.heads.query);
        if (pass_.hyper.normalises_values && shape_.has_cache()) {
            in_place({.norm = ops::RmsNorm{.epsilon = pass_.hyper.norm_epsilon}},
                     shape_.query_width() + shape_.kv_width(), shape_.heads.kv);
        }
    }

    [[nodiscard]] ops::PagedKv cache(uint32_t first_row, uint32_t rows) const {
        const ops::Region places = shape_.window > 0 ? pass_.inputs.window_places : pass_.inputs.places;
        return {memory_.keys, memory_.values, entries<ops::RowPlace>(places, first_row, rows), pass_.inputs.lists,
                pass_.part.cache_types};
    }

    [[nodiscard]] ops::RotateAndCache rotation() const {
        ops::RotateAndCache op{
            .heads = shape_.heads,
            .query_norm = pass_.norm(weights_.query_norm),
            .key_norm = pass_.norm(weights_.key_norm),
            .qkv = projected_,
            .queries = pass_.all_rows(pass_.work.queries, shape_.query_width()),
            .cache = cache(0, pass_.rows),
            .rows = pass_.rows,
        };
        if (shape_.cache_of) op.heads.kv = 0;
        if (shape_.rotation) {
            const Rotation& rotation = pass_.hyper.rotations[*shape_.rotation];
            op.pairing = rotation.pairing;
            op.frequencies = pass_.part.frequencies[*shape_.rotation];
            op.magnitude = rotation.magnitude;
            op.axes = pass_.hyper.rope_axes();
            op.coordinates = pass_.inputs.coordinates;
        }
        return op;
    }

    [[nodiscard]] ops::Attention attention(const RunGroup& group, uint32_t first = 0, uint32_t first_run = 0) const {
        return {
            .heads = shape_.heads,
            .scale = shape_.score_scale,
            .fused = pass_.part.fused_attention,
            .queries = entries(pass_.work.queries, first, group.rows, shape_.query_width()),
            .cache = cache(first, group.rows),
            .runs = entries<ops::RowRun>(pass_.inputs.runs, first_run, group.runs),
            .out = entries(pass_.work.attended, first, group.rows, shape_.query_width()),
            .rows = group.rows,
            .run_count = group.runs,
            .max_run = group.max_run,
            .max_context = group.max_context,
            .causal = !pass_.hyper.encodes,
            .window = shape_.window,
            .sinks = pass_.loaded(weights_.sinks),
        };
    }

    Pass& pass_;
    const StepShape& step_;
    const LayerShape& shape_;
    const StoredLayer& weights_;
    const LoadedPart::Memory& memory_;
    ops::Region projected_;
};

}  // namespace

void mix_positions(Pass& pass, const LayerShape& shape, const StoredLayer& weights, const LoadedPart::Memory& memory,
                   bool caches_only) {
    Mixer(pass, shape, weights, memory).mix(caches_only);
}

void join_mixed(Pass& pass, const LayerShape& shape, const StoredLayer& weights, ops::Region mixed) {
    const uint32_t width = shape.mixed_width();
    mixed = pass.all_rows(mixed, width);
    // Quantized values are cached transformed (see RotateAndCache), and so attention's mix of them is too.
    if (const ops::CacheType type = pass.part.cache_types.values; !shape.delta && quantized(type)) {
        pass.add(ops::Hadamard{
            .data = mixed, .rows = pass.rows, .width = width, .block = hadamard_block(type, shape.heads.size)});
    }
    if (!weights.output_gate.empty()) {
        pass.add(ops::Glu{.activation = ops::Activation::kSigmoid,
                          .gate = pass.project(weights.output_gate, pass.residual(), pass.work.gate_up),
                          .up = mixed,
                          .out = mixed,
                          .rows = pass.rows,
                          .width = width,
                          .stride = width});
    }
    pass.project_and_join(weights.output, mixed, weights.after_mixing);
}

}  // namespace vkserve::models
