#include "server/api/unsupported.h"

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
    {"tools", "tool calling", "[[]]"},
    {"tool_choice", "tool calling", R"(["none", "auto"])"},
    {"functions", "tool calling", "[[]]"},
    {"function_call", "tool calling", R"(["none", "auto"])"},
    {"web_search_options", "web search"},

    {"response_format", "structured output", R"([{}, {"type": "text"}])"},
    {"json_schema", "structured output"},
    {"grammar", "a grammar", R"([""])"},
    {"structured_outputs", "structured output"},
    {"guided_json", "structured output"},
    {"guided_regex", "structured output"},
    {"guided_choice", "structured output"},
    {"guided_grammar", "a grammar"},

    {"n", "a number of choices other than 1", "[1]"},
    {"n_cmpl", "a number of choices other than 1", "[1]"},
    {"best_of", "a number of choices other than 1", "[1]"},
    {"use_beam_search", "beam search", "[false]"},
    {"echo", "an echo of the prompt", "[false]"},
    {"prompt_logprobs", "the prompt's logprobs"},
    {"n_probs", "logprobs in llama-server's own form", "[0]"},
    {"post_sampling_probs", "probabilities after sampling", "[false]"},
    {"suffix", "filling in the middle", R"([""])"},
    {"modalities", "output other than text", R"([["text"]])"},
    {"audio", "output other than text"},
    {"lora", "LoRA adapters", "[[]]"},
    {"chat_template", "a template for one request", R"([""])"},
    {"documents", "documents outside chat_template_kwargs", "[[]]"},
    {"truncate_prompt_tokens", "truncation of the prompt"},
    {"skip_special_tokens", "control tokens in the text", "[true]"},
    {"include_stop_str_in_output", "the stop string in the text", "[false]"},
    {"return_token_ids", "token ids in the reply", "[false]"},
    {"reasoning_format", "reasoning apart from the answer", R"(["none"])"},
    {"thinking_budget_tokens", "a budget for reasoning", "[-1]"},

    {"min_tokens", "a least number of tokens", "[0]"},
    {"stop_token_ids", "stopping at given tokens", "[[]]"},
    {"n_indent", "stopping by indentation", "[0]"},
    {"t_max_predict_ms", "a time limit", "[0, -1]"},
    {"return_progress", "progress reports", "[false]"},
    {"timings_per_token", "timings in every chunk", "[false]"},
    {"response_fields", "a choice of the reply's fields", "[[]]"},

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
    {"samplers", "another order of samplers", R"([
        ["penalties", "top_k", "top_p", "min_p", "temperature"],
        ["penalties", "dry", "top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"]])"},
};

}  // namespace

void refuse_unsupported(const Field& body) {
    for (const Unsupported& entry : kUnsupported) {
        const Field field = body[entry.field];
        if (!field) continue;
        const Json neutral = parse_json(entry.neutral, entry.field);
        if (std::find(neutral.begin(), neutral.end(), field.json()) == neutral.end()) {
            field.refuse_feature(entry.feature);
        }
    }
}

}  // namespace vkserve::api
