#include <algorithm>

#include "engine/models/tensors.h"

namespace vkserve::models {
namespace {

constexpr Name kWords{"token_embd", "embeddings.word_embeddings"};
constexpr Name kTextKinds{"token_types", "embeddings.token_type_embeddings"};
constexpr Name kPooler{"cls", "pooler.dense"};
constexpr Name kClassifier{"cls.output", "classifier"};

/// The first checkpoints call its parts gamma and beta.
ClosingNorm bind_layer_norm(Binder& binder, Name name, uint32_t width) {
    const bool is_greek = binder.has(name, "gamma");
    return {binder.vector(name, {width}, is_greek ? "gamma" : "weight"),
            binder.vector(name, {width}, is_greek ? "beta" : "bias")};
}

/// The sum of a position's embedding and that of its text's kind is one row, so a token needs one look-up for both.
Positions bind_positions(Binder& binder, const Description& description) {
    const uint32_t context = description.hyper.context;
    const uint32_t width = description.hyper.width;
    const StoredMatrix positions = binder.matrix({"position_embd", "embeddings.position_embeddings"}, context, width);
    const FileTensor* stated = binder.find(kTextKinds);
    const uint64_t kind_count = stated != nullptr && stated->dims.size() > 1 ? stated->dims[1] : 1;
    const Vector kinds = binder.vector(kTextKinds, {width, kind_count});
    const auto fill = [=](std::span<float> table) {
        const Vector values = decode(positions);
        for (size_t i = 0; i < table.size(); ++i) {
            const size_t kind = std::min(i / values.size(), kind_count - 1);
            table[i] = values[i % values.size()] + kinds[kind * width + i % width];
        }
    };
    return {compute_matrix(2 * context, width, fill),
            bind_layer_norm(binder, {"token_embd_norm", "embeddings.LayerNorm"}, width)};
}

StoredLayer bind_encoder_layer(Binder& binder, const LayerShape& shape, uint32_t width) {
    const auto biased = [](Name name, uint32_t rows) { return Binder::Segment{name, rows, {}, true}; };
    std::vector input{biased({"attn_q", "attention.self.query"}, shape.query_width()),
                      biased({"attn_k", "attention.self.key"}, shape.kv_width()),
                      biased({"attn_v", "attention.self.value"}, shape.kv_width())};
    if (constexpr Name kAll{"attn_qkv"}; binder.has(kAll))
        input = {biased(kAll, shape.query_width() + 2 * shape.kv_width())};
    return {
        .input = binder.projection({}, input, width),
        .output =
            binder.projection({}, {biased({"attn_output", "attention.output.dense"}, width)}, shape.query_width()),
        .after_mixing = bind_layer_norm(binder, {"attn_output_norm", "attention.output.LayerNorm"}, width),
        .gate_up = binder.projection({}, {biased({"ffn_up", "intermediate.dense"}, shape.ffn_width)}, width),
        .down = binder.projection({}, {biased({"ffn_down", "output.dense"}, width)}, shape.ffn_width),
        .after_feed_forward = bind_layer_norm(binder, {"layer_output_norm", "output.LayerNorm"}, width),
    };
}

/// Only a classifier with one label ranks, and only together with its pooler, which some converters drop.
std::optional<Ranker> bind_ranker(Binder& binder, const std::string& root, uint32_t width) {
    binder.enter("");
    const FileTensor* score = binder.find(kClassifier);
    if (score == nullptr || score->bytes.size() != score->format->row_bytes(width)) return std::nullopt;
    Ranker ranker{.score = binder.vector(kClassifier, {width, 1}),
                  .score_bias = binder.vector(kClassifier, {1}, "bias").front()};
    binder.enter(root);
    if (!binder.has(kPooler)) return std::nullopt;
    ranker.pooler = binder.vector(kPooler, {width, width});
    ranker.pooler_bias = binder.vector(kPooler, {width}, "bias");
    return ranker;
}

}  // namespace

StoredWeights bind_encoder(Binder& binder, const Description& description) {
    const Hyperparameters& hyper = description.hyper;
    // A model with a head keeps the encoder below a name of its own.
    const std::string root = binder.has(kWords) || description.kind == FileKind::kGguf ? "" : "bert.";
    for (const char* head : {"cls.", "classifier.", "qa_outputs."}) binder.ignore(head);
    binder.enter(root);
    binder.ignore("pooler.");
    StoredWeights weights{.embeddings = binder.shrink_table(binder.matrix(kWords, hyper.vocabulary, hyper.width)),
                          .positions = bind_positions(binder, description),
                          .ranker = bind_ranker(binder, root, hyper.width)};
    for (uint32_t layer = 0; layer < hyper.layer_count(); ++layer) {
        binder.enter(fmt::format("{}{}.{}.", root, binder.spell({"blk", "encoder.layer"}), layer));
        weights.layers.push_back(bind_encoder_layer(binder, hyper.layers[layer], hyper.width));
    }
    return weights;
}

}  // namespace vkserve::models
