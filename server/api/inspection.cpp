// The endpoints that tell of the model, its load and its tokens, and generate nothing.

#include <nlohmann/json.hpp>

#include "engine/base/utf8.h"
#include "server/api/endpoints.h"
#include "server/api/read_settings.h"
#include "server/api/reply.h"
#include "server/http/error.h"

namespace vkserve::api {
namespace {

Json model_json(const Backend& backend) {
    const models::Model& model = *backend.model;
    return {{"id", backend.name},
            {"object", "model"},
            {"created", backend.loaded_at},
            {"owned_by", "vkserve"},
            {"meta",
             {{"n_ctx", backend.engine.limits().context},
              {"n_ctx_train", model.hyper.context},
              {"n_vocab", model.hyper.vocabulary},
              {"n_embd", model.hyper.width},
              {"n_params", model.parameters},
              {"size", model.bytes}}}};
}

Json defaults_json(const Settings& settings) {
    const Sampling& sampling = settings.sampling;
    const Json max_tokens = settings.max_tokens ? Json(*settings.max_tokens) : Json(-1);
    return {{"seed", settings.seed ? Json(*settings.seed) : Json(-1)},
            {"temperature", sampling.temperature},
            {"top_k", sampling.top_k},
            {"top_p", sampling.top_p},
            {"min_p", sampling.min_p},
            {"repeat_last_n", sampling.penalty_window},
            {"repeat_penalty", sampling.repeat_penalty},
            {"presence_penalty", sampling.presence_penalty},
            {"frequency_penalty", sampling.frequency_penalty},
            {"max_tokens", max_tokens},
            {"n_predict", max_tokens}};
}

Json piece_json(Token token, const Tokenizer& tokenizer) {
    const std::string_view bytes = tokenizer.bytes(token);
    return {{"id", token}, {"piece", valid_utf8_prefix(bytes) == bytes.size() ? Json(bytes) : byte_array(bytes)}};
}

}  // namespace

http::Response health(const Call& /*call*/) { return {R"({"status":"ok"})"}; }

http::Response list_models(const Call& call) {
    return {dump_json({{"object", "list"}, {"data", Json::array({model_json(*call.backend)})}})};
}

http::Response retrieve_model(const Call& call) {
    if (call.request.tail == call.backend->name) return {dump_json(model_json(*call.backend))};
    throw http::ProblemError({.status = 404,
                              .message = fmt::format("there is no model '{}'", printable(call.request.tail)),
                              .code = "model_not_found"});
}

http::Response props(const Call& call) {
    const Backend& backend = *call.backend;
    const Vocabulary& vocabulary = backend.tokenizer.vocabulary();
    const Runner::Limits limits = backend.engine.limits();
    return {dump_json({
        {"default_generation_settings", {{"n_ctx", limits.context}, {"params", defaults_json(backend.defaults)}}},
        {"total_slots", limits.sequences},
        {"model_alias", backend.name},
        {"model_path", backend.model->path.string()},
        {"modalities", {{"vision", false}, {"audio", false}}},
        {"chat_template", backend.chat_template.source()},
        {"bos_token", spelling(backend.tokenizer, vocabulary.bos)},
        {"eos_token", spelling(backend.tokenizer, vocabulary.eos)},
        {"build_info", "vkserve " VKSERVE_VERSION},
    })};
}

http::Response metrics(const Call& call) {
    if (!call.backend->shows_metrics) {
        throw http::ProblemError({.status = 404, .message = "metrics are off: start the server with --metrics"});
    }
    std::string text;
    const auto add = [&text](std::string_view name, uint64_t value, std::string_view help) {
        const char* type = name.ends_with("_total") ? "counter" : "gauge";
        text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n{0} {3}\n", name, help, type, value);
    };
    const Engine::Counters now = call.backend->engine.counters();
    add("llamacpp:prompt_tokens_total", now.prompt_tokens - now.cached_tokens, "Prompt tokens that were not cached.");
    add("llamacpp:tokens_predicted_total", now.generated_tokens, "Generated tokens.");
    add("llamacpp:requests_processing", now.running, "Prompts that are running.");
    add("llamacpp:requests_deferred", now.queued, "Prompts that are waiting.");
    add("vkserve:prompt_tokens_cached_total", now.cached_tokens, "Prompt tokens that came from the prefix cache.");
    add("vkserve:preemptions_total", now.preemptions, "Times that a prompt was set aside for lack of KV cache.");
    return {.body = std::move(text), .type = "text/plain; version=0.0.4"};  // Prometheus's format
}

http::Response tokenize(const Call& call) {
    const Tokenizer& tokenizer = call.backend->tokenizer;
    const EncodeOptions options{.add_special = call.body["add_special"].boolean_or(false),
                                .parse_special = call.body["parse_special"].boolean_or(true)};
    const bool with_pieces = call.body["with_pieces"].boolean_or(false);
    // A Json of millions of pieces would take hundreds of bytes for each, so they are written one by one.
    std::string items;
    for (const Token token : tokenizer.encode(call.body["content"].string(), options)) {
        if (!items.empty()) items += ',';
        items += with_pieces ? dump_json(piece_json(token, tokenizer)) : std::to_string(token);
    }
    return {R"({"tokens":[)" + std::move(items) + "]}"};
}

http::Response detokenize(const Call& call) {
    std::vector<Token> tokens;
    call.body["tokens"].each_item([&](const Field& token) { tokens.push_back(read_token(token, *call.backend)); });
    return {dump_json({{"content", call.backend->tokenizer.decode(tokens)}})};
}

}  // namespace vkserve::api
