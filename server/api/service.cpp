#include "server/api/service.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "server/api/endpoints.h"
#include "server/http/error.h"

namespace vkserve::api {
namespace {

using http::Method;

struct Endpoint {
    Method method;
    const char* path;  // it also answers behind /v1, unless another endpoint has that path
    http::Response (*answer)(const Call&);
    bool needs_key = true;
    std::string (*write_problem)(const http::Problem&) = nullptr;
};

constexpr Endpoint kEndpoints[] = {
    {Method::kPost, "/chat/completions", chat_completions},
    {Method::kPost, "/responses", create_response},
    {Method::kPost, "/responses/input_tokens", count_response_tokens},
    {Method::kPost, "/messages", create_message, true, write_messages_problem},
    {Method::kPost, "/messages/count_tokens", count_message_tokens, true, write_messages_problem},
    {Method::kPost, "/completions", text_completions},
    {Method::kPost, "/completion", native_completion},
    {Method::kPost, "/infill", infill},
    {Method::kPost, "/v1/embeddings", embeddings},
    {Method::kPost, "/embeddings", native_embeddings},
    {Method::kPost, "/embedding", native_embeddings},
    {Method::kPost, "/rerank", rerank},
    {Method::kPost, "/reranking", rerank},
    {Method::kGet, "/health", health, false},
    {Method::kGet, "/models", list_models},
    {Method::kGet, "/models/*", retrieve_model},
    {Method::kGet, "/props", props},
    {Method::kGet, "/slots", slots},
    {Method::kGet, "/load", load},
    {Method::kGet, "/metrics", metrics},
    {Method::kPost, "/tokenize", tokenize},
    {Method::kPost, "/detokenize", detokenize},
    {Method::kPost, "/apply-template", apply_template},
    {Method::kGet, "/openapi.json", openapi},
};

std::vector<std::string> paths_of(const Endpoint& endpoint) {
    const std::string path = endpoint.path;
    const std::string versioned = path.starts_with("/v1/") ? path : "/v1" + path;
    const bool is_taken = std::ranges::any_of(kEndpoints, [&](const Endpoint& one) { return one.path == versioned; });
    return is_taken ? std::vector{path} : std::vector{versioned, path};
}

[[noreturn]] void unavailable(std::string message, std::string code) {
    throw http::ProblemError({.status = 503, .message = std::move(message), .code = std::move(code)});
}

}  // namespace

std::vector<http::Route> Service::routes() {
    std::vector<http::Route> routes;
    for (const Endpoint& endpoint : kEndpoints) {
        const auto handle = [this, &endpoint](const http::Request& request) {
            std::shared_ptr<Backend> backend = ready_backend();
            LargeBodyTurn turn(large_body_turn_, request.body.size());
            const bool has_body = endpoint.method == Method::kPost;
            const Json body = has_body ? parse_json(request.body, "the request body") : Json::object();
            return endpoint.answer({std::move(backend), Field(body), request, replies_, turn});
        };
        for (const std::string& path : paths_of(endpoint)) {
            routes.push_back({endpoint.method, path, handle, endpoint.needs_key, endpoint.write_problem});
        }
    }
    return routes;
}

void Service::open(std::shared_ptr<Backend> backend) {
    const std::scoped_lock lock(mutex_);
    backend_ = std::move(backend);
}

void Service::close() {
    const std::scoped_lock lock(mutex_);
    backend_.reset();
    closed_ = true;
}

std::shared_ptr<Backend> Service::ready_backend() const {
    const std::scoped_lock lock(mutex_);
    if (closed_) throw http::ProblemError(http::shutting_down());
    if (!backend_) unavailable("Loading model", "loading");  // scripts wait on llama-server's words
    if (backend_->engine.failure())
        unavailable("the engine has failed; the server's log has the cause", "engine_failed");
    return backend_;
}

}  // namespace vkserve::api
