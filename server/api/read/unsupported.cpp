#include "server/api/read/unsupported.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace vkserve::api {
namespace {

struct Unsupported {
    const char* field;
    const char* feature;
    const char* neutral = "[]";  // a JSON array of the values that ask for nothing
};

// The fields of OpenAI, llama-server and vLLM that would change the answer. One that only tunes a feature in this list,
// such as mirostat_tau, needs no entry.
constexpr Unsupported kUnsupported[] = {
    {"tools", "tool calling outside a chat", "[[]]"},
    {"tool_choice", "tool calling outside a chat", R"(["none", "auto"])"},
    {"echo", "an echo of the prompt outside /v1/completions", "[false]"},
    {"suffix", "filling in the middle outside /v1/completions", R"([""])"},
    {"n_probs", "llama-server's form of logprobs outside /completion and /infill", "[0]"},
    {"response_fields", "a choice of the reply's fields outside /completion and /infill", "[[]]"},

    {"functions", "the older form of 'tools'", "[[]]"},
    {"function_call", "the older form of 'tool_choice'", R"(["none", "auto"])"},
    {"web_search_options", "web search"},
    {"structured_outputs", "a constraint in vLLM's form"},
    {"guided_regex", "a constraint in vLLM's form"},
    {"guided_choice", "a constraint in vLLM's form"},
    {"grammar_lazy", "a grammar that waits for a trigger", "[false]"},

    {"best_of", "the best of several choices", "[1]"},
    {"use_beam_search", "beam search", "[false]"},
    {"prompt_logprobs", "the prompt's logprobs without 'echo'"},
    {"post_sampling_probs", "probabilities after sampling", "[false]"},
    {"modalities", "output other than text", R"([["text"]])"},
    {"audio", "output other than text"},
    {"image_data", "images outside a chat", "[[]]"},
    {"lora", "a request's own choice of LoRA adapters", "[[]]"},
    {"chat_template", "a template for one request", R"([""])"},
    {"documents", "documents outside chat_template_kwargs", "[[]]"},
    {"truncate_prompt_tokens", "truncation of the prompt"},
    {"skip_special_tokens", "control tokens in the text", "[true]"},
    {"return_token_ids", "token ids in the reply", "[false]"},

    {"min_tokens", "a least number of tokens", "[0]"},
    {"return_progress", "progress reports", "[false]"},

    {"typical_p", "locally typical sampling", "[1]"},
    {"typ_p", "locally typical sampling", "[1]"},
    {"tfs_z", "tail-free sampling", "[1]"},
    {"top_a", "top-a sampling", "[0]"},
    {"top_n_sigma", "top-n-sigma sampling", "[0, -1]"},
    {"mirostat", "Mirostat sampling", "[0]"},
    {"dynatemp_range", "dynamic temperature", "[0]"},
    {"xtc_probability", "XTC sampling", "[0]"},
    {"dry_multiplier", "DRY sampling", "[0]"},
    {"adaptive_target", "adaptive-p sampling", "[-1]"},
    {"allowed_token_ids", "a list of allowed tokens"},
    {"bad_words", "a list of banned words", "[[]]"},
    {"min_keep", "a least number of candidates", "[0, 1]"},
};

}  // namespace

void refuse_unsupported(const Field& body, std::initializer_list<std::string_view> taken) {
    for (const Unsupported& entry : kUnsupported) {
        const Field field = body[entry.field];
        if (!field || std::ranges::count(taken, entry.field) > 0) continue;
        const Json neutral = parse_json(entry.neutral, entry.field);
        if (std::find(neutral.begin(), neutral.end(), field.json()) == neutral.end()) {
            field.refuse_feature(entry.feature);
        }
    }
}

}  // namespace vkserve::api
