// /v1/completions.

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "engine/base/utf8.h"
#include "server/api/endpoints.h"
#include "server/api/read_settings.h"
#include "server/api/reply.h"
#include "server/api/unsupported.h"

namespace vkserve::api {
namespace {

constexpr size_t kMaxPrompts = 256;

/// A string, or an array of token ids and strings. Only a string at the start gets the model's opening token.
std::vector<Token> read_prompt(const Field& field, const Backend& backend) {
    std::vector<Token> tokens;
    const auto add_text = [&](const Field& text) {
        const auto more = backend.tokenizer.encode_prompt(text.string(), {}, /*add_bos=*/tokens.empty());
        tokens.insert(tokens.end(), more.begin(), more.end());
    };
    if (!field.json().is_array()) {
        add_text(field);
        return tokens;
    }
    field.each_item([&](const Field& item) {
        if (item.json().is_string()) {
            add_text(item);
        } else {
            tokens.push_back(read_token(item, backend));
        }
    });
    return tokens;
}

/// An array without a token id in it is a list of prompts.
std::vector<std::vector<Token>> read_prompts(const Field& field, const Backend& backend) {
    const Json& value = field.json();
    const auto is_token = [](const Json& item) { return item.is_number(); };
    if (!value.is_array() || std::any_of(value.begin(), value.end(), is_token)) return {read_prompt(field, backend)};
    if (value.empty() || value.size() > kMaxPrompts)
        field.reject(fmt::format("must hold 1 to {} prompts", kMaxPrompts));
    std::vector<std::vector<Token>> prompts;
    field.each_item([&](const Field& prompt) { prompts.push_back(read_prompt(prompt, backend)); });
    return prompts;
}

/// Tokens are keys in this format, so OpenAI spells out those that are not text: `bytes:\xe2\x80`.
std::string token_name(Token token, const Tokenizer& tokenizer) {
    const std::string_view bytes = tokenizer.bytes(token);
    if (valid_utf8_prefix(bytes) == bytes.size()) return std::string(bytes);
    std::string name = "bytes:";
    for (const unsigned char byte : bytes) name += fmt::format("\\x{:02x}", byte);
    return name;
}

Json logprobs_json(std::span<const ScoredToken> tokens, size_t alternatives, const Tokenizer& tokenizer) {
    Json result;
    for (const char* key : {"tokens", "token_logprobs", "top_logprobs", "text_offset"}) result[key] = Json::array();
    for (const auto& [logprobs, text_offset] : tokens) {
        const std::string chosen = token_name(logprobs.chosen.token, tokenizer);
        Json top = Json::object();
        for (const TokenLogprob& entry : most_likely(logprobs, alternatives)) {
            top.emplace(token_name(entry.token, tokenizer), entry.logprob);
        }
        top.emplace(chosen, logprobs.chosen.logprob);
        result["tokens"].push_back(chosen);
        result["token_logprobs"].push_back(logprobs.chosen.logprob);
        result["top_logprobs"].push_back(std::move(top));
        result["text_offset"].push_back(text_offset);
    }
    return result;
}

ReplyFormat text_format(const Field& body, const Tokenizer& tokenizer) {
    ReplyFormat format{
        .id_prefix = "cmpl-",
        .whole_object = "text_completion",
        .chunk_object = "text_completion",
        .put_text = [](Json& choice, std::string text, bool /*streamed*/) { choice["text"] = std::move(text); },
        .opening_choice = nullptr,
    };
    if (const Field top = body["logprobs"]; top && top.json() != false) {
        const size_t count = top.integer(0, kMaxTopLogprobs);
        format.logprobs = [count, &tokenizer](auto tokens) { return logprobs_json(tokens, count, tokenizer); };
    }
    return format;
}

}  // namespace

http::Response text_completions(const Call& call) {
    refuse_unsupported(call.body);
    ReplyFormat format = text_format(call.body, call.backend->tokenizer);
    return generate_reply(call, read_prompts(call.body["prompt"], *call.backend), std::move(format));
}

}  // namespace vkserve::api
