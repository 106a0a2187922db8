#include "server/api/wire.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace vkserve::api {
namespace {

Json token_json(const TokenLogprob& entry, const Tokenizer& tokenizer) {
    const std::string_view bytes = tokenizer.bytes(entry.token);
    return {{"id", entry.token}, {"token", bytes}, {"logprob", entry.logprob}, {"bytes", byte_array(bytes)}};
}

}  // namespace

void append_item(std::string& list, std::string_view item) {
    if (!list.empty()) list += ',';
    list += item;
}

size_t characters_begun(std::string_view bytes) {
    return std::ranges::count_if(bytes, [](unsigned char byte) { return (byte & 0xC0) != 0x80; });
}

Json byte_array(std::string_view bytes) { return std::vector<unsigned char>(bytes.begin(), bytes.end()); }

std::span<const TokenLogprob> most_likely(const Logprobs& logprobs, size_t count) {
    const auto top = std::span(logprobs.top).first(count);
    return {top.begin(), std::ranges::find_if(top, [](const TokenLogprob& entry) { return entry.token < 0; })};
}

std::string scored_array(std::span<const ScoredToken> tokens, size_t alternatives, const Tokenizer& tokenizer) {
    std::string items;
    for (const ScoredToken& token : tokens) {
        Json item = token_json(token.logprobs.chosen, tokenizer);
        Json& top = item["top_logprobs"] = Json::array();
        for (const TokenLogprob& entry : most_likely(token.logprobs, alternatives)) {
            top.push_back(token_json(entry, tokenizer));
        }
        append_item(items, dump_json(item));
    }
    return '[' + std::move(items) + ']';
}

Json timings_json(const Usage& usage) {
    Json timings{{"cache_n", usage.cached_tokens}};
    const auto add_phase = [&timings](const std::string& phase, uint32_t tokens, double seconds) {
        timings[phase + "_n"] = tokens;
        timings[phase + "_ms"] = 1000 * seconds;
        timings[phase + "_per_token_ms"] = tokens > 0 ? 1000 * seconds / tokens : 0;
        timings[phase + "_per_second"] = seconds > 0 ? tokens / seconds : 0;
    };
    add_phase("prompt", usage.prompt_tokens - usage.cached_tokens, usage.prompt_seconds);
    add_phase("predicted", usage.generated_tokens, usage.generation_seconds);
    if (usage.drafted_tokens > 0) {
        timings["draft_n"] = usage.drafted_tokens;
        timings["draft_n_accepted"] = usage.accepted_tokens;
    }
    return timings;
}

Json settings_json(const Settings& settings) {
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
            {"n_predict", max_tokens},
            {"stop", settings.stop},
            {"ignore_eos", settings.ignore_eos},
            {"n_probs", settings.alternatives}};
}

}  // namespace vkserve::api
