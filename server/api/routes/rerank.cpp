// /v1/rerank, in the form that Jina's and Cohere's clients and llama-server share.

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "server/api/endpoints.h"
#include "server/api/routes/embedding_queue.h"
#include "server/http/error.h"

namespace vkserve::api {
namespace {

struct Relevance {
    size_t index = 0;
    float score = 0;
};

/// Each text is followed by the separator. What spells a control token in either stays text.
void queue_pairs(const Field& query, const Field& documents, EmbeddingQueue& queue) {
    const Tokenizer& tokenizer = queue.backend().tokenizer;
    const auto append = [&](std::vector<Token>& pair, const Field& text) {
        std::ranges::copy(tokenizer.encode(text.string()), std::back_inserter(pair));
        if (const auto separator = tokenizer.vocabulary().eos) pair.push_back(*separator);
    };
    std::vector<Token> start;
    if (const auto opening = tokenizer.vocabulary().bos) start.push_back(*opening);
    append(start, query);
    if (documents.item(kMaxEmbeddingInputs))
        documents.reject(fmt::format("has more than {} items", kMaxEmbeddingInputs));
    documents.each_item([&](const Field& document) {
        Request pair{.prompt = start, .pooling = Pooling::kFirst, .second_text = static_cast<uint32_t>(start.size())};
        append(pair.prompt, document.json().is_object() ? document["text"] : document);
        queue.add(std::move(pair));
    });
    if (queue.inputs() == 0) documents.reject("must not be empty");
}

Json rank(EmbeddingQueue& queue, const models::Ranker& ranker, size_t count) {
    std::vector<Relevance> all;
    queue.compute([&](size_t index, const std::vector<float>& state) {
        all.push_back({index, ranker(state)});
        if (!std::isfinite(all.back().score)) {
            throw http::ProblemError({.status = 500, .message = "the model's score is not finite"});
        }
    });
    std::ranges::stable_sort(all, std::greater(), &Relevance::score);
    all.resize(std::min(all.size(), count));
    Json results = Json::array();
    for (const auto& [index, score] : all) results.push_back({{"index", index}, {"relevance_score", score}});
    return results;
}

}  // namespace

http::Response rerank(const Call& call) {
    const std::optional<models::Ranker>& ranker = call.backend->model->weights.ranker;
    if (!ranker)
        throw http::ProblemError(
            {.status = 404, .message = "this model cannot rerank: that takes a BERT cross-encoder"});
    const Field top = call.body["top_n"];
    const size_t count = top ? top.integer(1, INT32_MAX) : kMaxEmbeddingInputs;
    const auto queue = std::make_shared<EmbeddingQueue>(call);
    queue_pairs(call.body["query"], call.body["documents"], *queue);

    return {.await_body = [queue, ranker = &*ranker, count] {
        return dump_json({{"object", "list"},
                          {"model", queue->backend().name},
                          {"results", rank(*queue, *ranker, count)},
                          {"usage", {{"prompt_tokens", queue->tokens()}, {"total_tokens", queue->tokens()}}}});
    }};
}

}  // namespace vkserve::api
