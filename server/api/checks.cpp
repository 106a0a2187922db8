#include "server/api/checks.h"

#include "server/http/error.h"

namespace vkserve::api {

void check_prompt_length(size_t tokens, const Backend& backend, bool continued) {
    const uint32_t context = backend.engine.limits().context;
    if (tokens == 0) fail("the prompt is empty");
    if (tokens + (continued ? 1 : 0) <= context) return;
    // Agents recognise llama-server's type and figures, and the words "exceeds the available context size".
    throw http::ProblemError({
        .message = fmt::format("the prompt ({} tokens) {}exceeds the available context size ({} tokens)", tokens,
                               continued ? "with one token of output " : "", context),
        .type = "exceed_context_size_error",
        .code = "context_length_exceeded",
        .figures = {{"n_prompt_tokens", tokens}, {"n_ctx", context}},
    });
}

void check_events(const Events& events) {
    if (events.finish == Finish::kError) throw http::ProblemError({.status = 500, .message = events.error});
    if (events.finish == Finish::kEngineStopped) throw http::ProblemError(http::shutting_down());
    if (events.finish == Finish::kConstraintFailed) throw http::ProblemError({.status = 400, .message = events.error});
}

void check_client(const std::function<bool()>& connected) {
    if (!connected()) throw http::ProblemError(http::client_left());
}

void refuse_for_full_queue() {
    throw http::ProblemError({.status = 429, .message = "the queue is full", .code = "queue_full"});
}

}  // namespace vkserve::api
