// The endpoints that tell of the model and its tokens, and generate nothing.

#include <nlohmann/json.hpp>

#include "engine/base/utf8.h"
#include "server/api/endpoints.h"
#include "server/api/read/settings.h"
#include "server/api/wire.h"
#include "server/http/error.h"
#include "server/version/version.h"

namespace vkserve::api {
namespace {

Json model_json(const Backend& backend) {
    const models::Model& model = *backend.model;
    Json capabilities = Json::array();
    if (!model.hyper.encodes) capabilities.push_back("completion");
    if (model.image_recipe) capabilities.push_back("multimodal");
    return {{"id", backend.name},
            {"object", "model"},
            {"created", backend.loaded_at},
            {"owned_by", "vkserve"},
            {"capabilities", capabilities},
            {"meta",
             {{"n_ctx", backend.engine.limits().context},
              {"n_ctx_train", model.hyper.context},
              {"n_vocab", model.hyper.vocabulary},
              {"n_embd", model.hyper.width},
              {"n_params", model.parameters},
              {"size", model.bytes}}}};
}

/// llama-server's "chat_template_caps". Tools work with any template, if need be in a generic format.
Json template_capabilities(const Backend& backend) {
    const auto shows_probe = [&backend](std::string_view conversation) {
        const Json messages = parse_json(conversation, "a probe");
        try {
            return backend.chat_template.render({.messages = &messages}).text.find("PROBE") != std::string::npos;
        } catch (const Error&) {
            return false;
        }
    };
    constexpr std::string_view kSystem =
        R"([{"role": "system", "content": "PROBE"}, {"role": "user", "content": "?"}])";
    constexpr std::string_view kReasoning = R"([{"role": "user", "content": "?"},
        {"role": "assistant", "content": "!", "reasoning_content": "PROBE"}, {"role": "user", "content": "?"}])";
    return {{"supports_tools", true},
            {"supports_tool_calls", true},
            {"supports_parallel_tool_calls", true},
            {"supports_string_content", true},
            {"supports_typed_content", false},
            {"supports_system_role", shows_probe(kSystem)},
            {"supports_preserve_reasoning", shows_probe(kReasoning)}};
}

Json piece_json(Token token, const Tokenizer& tokenizer) {
    const std::string_view bytes = tokenizer.bytes(token);
    return {{"id", token}, {"piece", valid_utf8_prefix(bytes) == bytes.size() ? Json(bytes) : byte_array(bytes)}};
}

Json devices_json(const runtime::Plan& plan) {
    constexpr std::array kRoles{"layers", "rows", "streaming", "experts", "drafts", "images"};
    Json list = Json::array();
    for (size_t i = 0; i < plan.sites.size(); ++i) {
        const runtime::Site& site = plan.sites[i];
        list.push_back({
            {"name", site.device},
            {"role", kRoles.at(static_cast<size_t>(site.role))},
            {"first_layer", site.part.first_layer},
            {"layers", site.part.layers},
            {"output_layer", site.part.head},
            {"row_share", site.rows.value_or(runtime::RowShare{}).size()},
            {"weight_bytes", plan.footprints[i].weights},
            {"cache_bytes", plan.footprints[i].cache},
            {"step_bytes", plan.footprints[i].step},
        });
    }
    return list;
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
        {"default_generation_settings", {{"n_ctx", limits.context}, {"params", settings_json(backend.defaults)}}},
        {"total_slots", limits.sequences},
        {"model_alias", backend.name},
        {"model_path", backend.model->path.string()},
        {"n_gpu_layers", backend.deployment.plan.gpu_layers()},
        {"devices", devices_json(backend.deployment.plan)},
        {"gpu_missing", backend.deployment.gpu_missing.empty() ? Json() : Json(backend.deployment.gpu_missing)},
        {"modalities", {{"vision", backend.model->image_recipe.has_value()}, {"audio", false}}},
        {"endpoint_slots", backend.shows_slots},
        {"endpoint_props", false},
        {"endpoint_metrics", backend.shows_metrics},
        {"chat_template", backend.chat_template.source()},
        {"chat_template_caps", template_capabilities(backend)},
        {"chat_format", backend.dialect.name()},
        {"bos_token", spelling(backend.tokenizer, vocabulary.bos)},
        {"eos_token", spelling(backend.tokenizer, vocabulary.eos)},
        {"build_info", fmt::format("vkserve {}", version())},
        {"is_sleeping", false},
    })};
}

http::Response tokenize(const Call& call) {
    const Tokenizer& tokenizer = call.backend->tokenizer;
    const EncodeOptions options{.add_special = call.body["add_special"].boolean_or(false),
                                .parse_special = call.body["parse_special"].boolean_or(true)};
    const bool with_pieces = call.body["with_pieces"].boolean_or(false);
    // A Json of millions of pieces would take hundreds of bytes for each, so they are written one by one.
    std::string items;
    for (const Token token : tokenizer.encode(call.body["content"].string(), options)) {
        append_item(items, with_pieces ? dump_json(piece_json(token, tokenizer)) : std::to_string(token));
    }
    return {R"({"tokens":[)" + std::move(items) + "]}"};
}

http::Response detokenize(const Call& call) {
    std::vector<Token> tokens;
    call.body["tokens"].each_item([&](const Field& token) { tokens.push_back(read_token(token, *call.backend)); });
    return {dump_json({{"content", call.backend->tokenizer.decode(tokens)}})};
}

}  // namespace vkserve::api
