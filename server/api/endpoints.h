#pragma once

#include <memory>

#include "server/api/backend.h"
#include "server/api/field.h"
#include "server/http/route.h"

namespace vkserve::api {

/// One request to a loaded model.
struct Call {
    std::shared_ptr<Backend> backend;  // a stream keeps a copy, which is how a shutdown knows to wait for it
    Field body;                        // an empty object for a GET
    const http::Request& request;
};

// chat.cpp
http::Response chat_completions(const Call& call);
http::Response apply_template(const Call& call);

// text_completions.cpp
http::Response text_completions(const Call& call);

// inspection.cpp
http::Response health(const Call& call);
http::Response list_models(const Call& call);
http::Response retrieve_model(const Call& call);
http::Response props(const Call& call);
http::Response metrics(const Call& call);
http::Response tokenize(const Call& call);
http::Response detokenize(const Call& call);

}  // namespace vkserve::api
