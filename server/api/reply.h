#pragma once

// What the replies of /v1/chat/completions and /v1/completions have in common.

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/base/json.h"
#include "server/api/completion.h"
#include "server/api/endpoints.h"

namespace vkserve::api {

/// What sets one endpoint's replies apart.
struct ReplyFormat {
    std::string_view id_prefix;
    std::string_view whole_object;  // the value of "object"
    std::string_view chunk_object;

    /// Sets the member of `choice` that carries its text.
    void (*put_text)(Json& choice, std::string text, bool streamed);

    /// The choice of a chunk that precedes all others, or null.
    const char* opening_choice;

    /// The value of a choice's "logprobs". Empty if the request does not ask for them.
    std::function<Json(std::span<const ScoredToken>)> logprobs;
};

/// Continues the prompts as the request's fields say, and answers whole or with a stream.
http::Response generate_reply(const Call& call, std::vector<std::vector<Token>> prompts, ReplyFormat format);

/// The `count` most likely tokens, or all of a vocabulary that has fewer.
std::span<const TokenLogprob> most_likely(const Logprobs& logprobs, size_t count);

/// A string's bytes as an array of numbers.
Json byte_array(std::string_view bytes);

}  // namespace vkserve::api
