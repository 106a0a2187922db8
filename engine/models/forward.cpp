#include "engine/models/forward.h"

#include <cmath>
#include <utility>

namespace vkserve::models {
namespace {

using ops::Region;

/// `count` entries of an array, from entry `first` on; an entry is `width` values of T.
template <typename T = float>
Region entries(Region array, uint32_t first, uint32_t count, uint32_t width = 1) {
    const uint64_t entry_bytes = width * sizeof(T);
    return array.slice(first * entry_bytes, count * entry_bytes);
}

class Pass {
public:
    Pass(const Hyperparameters& hyper, const LoadedPart& part, const StepShape& shape, const StepInputs& inputs)
        : hyper_(hyper),
          part_(part),
          work_(part.workspace),
          shape_(shape),
          inputs_(inputs),
          rows_(shape.rows()),
          residual_(work_.residual),
          attended_(work_.attended) {}

    std::vector<ops::Op> emit() && {
        const bool draws = part_.head && shape_.sampled > 0;
        if (shape_.phase != Phase::kDraws) {
            run_layers();
            if (draws) compute_logits(*part_.head);
        }
        if (draws && shape_.phase != Phase::kLogits) sample();
        return std::move(ops_);
    }

private:
    void run_layers() {
        if (part_.embeddings) embed(*part_.embeddings);
        for (const LoadedPart::CachedLayer& layer : part_.layers) {
            // Later steps need only the last layer's cache, and the head needs only the rows that draw.
            const bool feeds_head = part_.head && &layer == &part_.layers.back() && last_layer_picks();
            project(layer.weights);
            if (feeds_head && shape_.sampled == 0) {
                ops_.emplace_back(rotation(layer));
                break;
            }
            attend(layer);
            if (feeds_head) keep_sampled_rows();
            restore_attended();
            add_to_residual(layer.weights.attention_output, layer.weights.attention_output_bias, attended_);
            feed_forward_block(layer.weights);
        }
    }

    [[nodiscard]] bool last_layer_picks() const { return !part_.layers.empty() && !shape_.keeps_states; }
    [[nodiscard]] Region all_rows(Region buffer, uint32_t width) const { return entries(buffer, 0, rows_, width); }
    [[nodiscard]] Region residual() const { return all_rows(residual_, hyper_.width); }
    [[nodiscard]] Region logits() const { return entries(work_.logits, 0, shape_.sampled, hyper_.vocabulary); }

    [[nodiscard]] std::optional<ops::RmsNorm> norm(Region weight) const {
        if (weight.empty()) return std::nullopt;
        return ops::RmsNorm{weight, hyper_.norm_epsilon};
    }

    [[nodiscard]] ops::PagedKv cache(const LoadedPart::CachedLayer& layer, uint32_t first_row, uint32_t rows) const {
        return {layer.keys, layer.values, entries<ops::RowPlace>(inputs_.places, first_row, rows), inputs_.lists,
                part_.cache_types};
    }

    void embed(const ops::Matrix& table) {
        ops_.emplace_back(ops::Embed{
            .table = table, .tokens = inputs_.tokens, .latest = work_.latest, .out = residual(), .rows = rows_});
    }

    void project(const LoadedLayer& weights) {
        ops_.emplace_back(ops::Matmul{
            .segments = {weights.query, weights.key, weights.value},
            .norm = norm(weights.attention_norm),
            .bias = weights.qkv_bias,
            .in = residual(),
            .out = all_rows(work_.qkv, hyper_.qkv_width()),
            .rows = rows_,
        });
    }

    [[nodiscard]] ops::RotateAndCache rotation(const LoadedPart::CachedLayer& layer) const {
        const LoadedLayer& weights = layer.weights;
        return {
            .heads = hyper_.heads,
            .query_norm = norm(weights.query_norm),
            .key_norm = norm(weights.key_norm),
            .pairing = hyper_.rotation.pairing,
            .frequencies = part_.frequencies,
            .magnitude = hyper_.rotation.magnitude,
            .qkv = all_rows(work_.qkv, hyper_.qkv_width()),
            .queries = all_rows(work_.queries, hyper_.query_width()),
            .cache = cache(layer, 0, rows_),
            .rows = rows_,
        };
    }

    void attend(const LoadedPart::CachedLayer& layer) {
        if (shape_.longer.rows == 0) {
            ops::Attention decoding = attention(layer, shape_.single, 0);
            decoding.rotation = rotation(layer);
            ops_.emplace_back(decoding);
            return;
        }
        ops_.emplace_back(rotation(layer));
        if (shape_.single.rows > 0) ops_.emplace_back(attention(layer, shape_.single, 0));
        ops_.emplace_back(attention(layer, shape_.longer, shape_.single.rows));
    }

    /// `first` counts both rows and runs, since only runs of one row come before a group.
    [[nodiscard]] ops::Attention attention(const LoadedPart::CachedLayer& layer, const RunGroup& group,
                                           uint32_t first) const {
        return {
            .heads = hyper_.heads,
            .scale = 1 / std::sqrt(static_cast<float>(hyper_.heads.size)),
            .fused = part_.fused_attention,
            .queries = entries(work_.queries, first, group.rows, hyper_.query_width()),
            .cache = cache(layer, first, group.rows),
            .runs = entries<ops::RowRun>(inputs_.runs, first, group.runs),
            .out = entries(work_.attended, first, group.rows, hyper_.query_width()),
            .rows = group.rows,
            .run_count = group.runs,
            .max_run = group.max_run,
            .max_context = group.max_context,
        };
    }

    /// Quantized values are cached transformed (see RotateAndCache), and so attention's mix of them is too.
    void restore_attended() {
        if (!quantized(part_.cache_types.values)) return;
        ops_.emplace_back(ops::Hadamard{.data = all_rows(attended_, hyper_.query_width()),
                                        .rows = rows_,
                                        .width = hyper_.query_width(),
                                        .block = hadamard_block(part_.cache_types.values, hyper_.heads.size)});
    }

    /// From here on, the pass has only the rows that draw, in the order of their draws.
    void keep_sampled_rows() {
        if (shape_.sampled == rows_ && shape_.longer.rows == 0) return;  // the picks are the rows, in order
        residual_ = pick(residual_, work_.picked, hyper_.width);
        // Attention is done with the queries, so their memory is free.
        if (last_layer_picks()) attended_ = pick(attended_, work_.queries, hyper_.query_width());
        rows_ = shape_.sampled;
    }

    Region pick(Region from, Region to, uint32_t width) {
        const Region picked = entries(to, 0, shape_.sampled, width);
        ops_.emplace_back(ops::Norm{.in = all_rows(from, width),
                                    .picks = inputs_.picks,
                                    .out = picked,
                                    .rows = shape_.sampled,
                                    .width = width});
        return picked;
    }

    void feed_forward_block(const LoadedLayer& weights) {
        const Region hidden = all_rows(work_.hidden, hyper_.ffn_width);
        const bool fused = weights.has_plain_gate();
        const Region product = fused ? hidden : all_rows(work_.gate_up, 2 * hyper_.ffn_width);
        ops_.emplace_back(ops::Matmul{
            .segments = {weights.gate, weights.up},
            .norm = norm(weights.ffn_norm),
            .bias = weights.gate_up_bias,
            .epilogue = fused ? ops::Epilogue::kSiluGate : ops::Epilogue::kStore,
            .in = residual(),
            .out = product,
            .rows = rows_,
        });
        if (!fused) {
            const uint64_t gate_bytes = hyper_.ffn_width * sizeof(float);
            ops_.emplace_back(ops::Glu{.gate = product,
                                       .up = product.slice(gate_bytes, product.bytes - gate_bytes),
                                       .out = hidden,
                                       .rows = rows_,
                                       .width = hyper_.ffn_width,
                                       .stride = 2 * hyper_.ffn_width});
        }
        add_to_residual(weights.down, weights.down_bias, hidden);
    }

    void add_to_residual(const ops::Matrix& projection, Region bias, Region in) {
        ops_.emplace_back(ops::Matmul{
            .segments = {projection},
            .bias = bias,
            .epilogue = ops::Epilogue::kResidual,
            .in = all_rows(in, projection.columns),
            .out = residual(),
            .rows = rows_,
        });
    }

    void compute_logits(const LoadedPart::Head& head) {
        if (!last_layer_picks()) keep_sampled_rows();
        ops_.emplace_back(ops::Matmul{
            .segments = {head.output}, .norm = norm(head.norm), .in = residual(), .out = logits(), .rows = rows_});
    }

    void sample() {
        const Region drawn = entries<Token>(work_.drawn, 0, shape_.sampled);
        ops_.emplace_back(ops::Sample{
            .logits = logits(),
            .draws = inputs_.draws,
            .biases = inputs_.lists,
            .recent = inputs_.lists,
            .latest = work_.latest,
            .out = drawn,
            .rows = shape_.sampled,
            .vocabulary = hyper_.vocabulary,
            .masks = work_.masks,
        });
        if (!shape_.scored) return;
        ops_.emplace_back(ops::Score{
            .logits = logits(),
            .chosen = drawn,
            .out = entries<Logprobs>(work_.logprobs, 0, shape_.sampled),
            .rows = shape_.sampled,
            .vocabulary = hyper_.vocabulary,
        });
    }

    const Hyperparameters& hyper_;
    const LoadedPart& part_;
    const Workspace& work_;
    const StepShape& shape_;
    const StepInputs& inputs_;
    // keep_sampled_rows() changes these three.
    uint32_t rows_;
    Region residual_;
    Region attended_;
    std::vector<ops::Op> ops_;
};

}  // namespace

std::vector<ops::Op> forward(const Hyperparameters& hyper, const LoadedPart& part, const StepShape& shape,
                             const StepInputs& inputs) {
    return Pass(hyper, part, shape, inputs).emit();
}

}  // namespace vkserve::models
