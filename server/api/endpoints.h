#pragma once

#include <memory>

#include "server/api/backend.h"
#include "server/api/field.h"
#include "server/api/large_body_turn.h"
#include "server/api/reply_counts.h"
#include "server/http/route.h"

namespace vkserve::api {

/// One request to a loaded model.
struct Call {
    std::shared_ptr<Backend> backend;  // a reply keeps a copy, as it outlives the call
    Field body;                        // an empty object for a GET
    const http::Request& request;
    const ReplyCounts& replies;
    LargeBodyTurn& turn;
};

// routes/chat.cpp
http::Response chat_completions(const Call& call);
http::Response apply_template(const Call& call);

// responses/reply.cpp
http::Response create_response(const Call& call);
http::Response count_response_tokens(const Call& call);

// messages/reply.cpp
http::Response create_message(const Call& call);
http::Response count_message_tokens(const Call& call);
std::string write_messages_problem(const http::Problem& problem);

// routes/text_completions.cpp
http::Response text_completions(const Call& call);

// routes/native_completion.cpp
http::Response native_completion(const Call& call);
http::Response infill(const Call& call);

// routes/embeddings.cpp
http::Response embeddings(const Call& call);
http::Response native_embeddings(const Call& call);

// routes/rerank.cpp
http::Response rerank(const Call& call);

// routes/load.cpp
http::Response slots(const Call& call);
http::Response load(const Call& call);

// routes/metrics.cpp
http::Response metrics(const Call& call);

// routes/inspection.cpp
http::Response health(const Call& call);
http::Response list_models(const Call& call);
http::Response retrieve_model(const Call& call);
http::Response props(const Call& call);
http::Response tokenize(const Call& call);
http::Response detokenize(const Call& call);

// routes/openapi.cpp
http::Response openapi(const Call& call);

}  // namespace vkserve::api
