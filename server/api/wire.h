#pragma once

// Pieces of JSON that the replies of several endpoints have. Long arrays are written as text, item by item, because a
// Json takes ten times the memory.

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "engine/base/json.h"
#include "engine/text/tokenizer.h"
#include "server/api/delta.h"
#include "server/api/settings.h"

namespace vkserve::api {

/// Adds to the inside of an array or an object, after a comma if one is needed.
void append_item(std::string& list, std::string_view item);

/// The length of UTF-8 as clients count it. A character that is cut counts where it begins.
size_t characters_begun(std::string_view bytes);

/// A string's bytes as an array of numbers.
Json byte_array(std::string_view bytes);

/// The `count` most likely tokens, or all of a vocabulary that has fewer.
std::span<const TokenLogprob> most_likely(const Logprobs& logprobs, size_t count);

/// An array of tokens with their logprobs and alternatives, in the shape of a chat completion.
std::string scored_array(std::span<const ScoredToken> tokens, size_t alternatives, const Tokenizer& tokenizer);

/// llama-server's "timings".
Json timings_json(const Usage& usage);

/// Settings under the names of the request's fields.
Json settings_json(const Settings& settings);

}  // namespace vkserve::api
