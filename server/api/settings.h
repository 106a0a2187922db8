#pragma once

#include <chrono>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/sampling.h"

namespace vkserve::api {

/// The values that a setting may take, in a request and on the command line.
struct Range {
    double least;
    double most;
};

inline constexpr Range kTemperatures{-1000, 1000};
inline constexpr Range kProbabilities{0, 1};
inline constexpr Range kRepeatPenalties{0.01, 100};
inline constexpr Range kAdditivePenalties{-100, 100};

/// Nothing for -1 in either width, with which llama-server's users ask for a random seed.
inline std::optional<uint64_t> fixed_seed(uint64_t seed) {
    if (seed == std::numeric_limits<uint64_t>::max() || seed == std::numeric_limits<uint32_t>::max()) return {};
    return seed;
}

/// How to continue a prompt. The flags give the defaults, which a request's fields override.
struct Settings {
    Sampling sampling;                   // its `seed` is not used
    std::optional<uint64_t> seed;        // none: a random one for each choice
    std::optional<uint32_t> max_tokens;  // none: until the context is full
    std::vector<std::string> stop;       // none of them is empty
    std::vector<Token> stop_tokens;      // besides the model's end tokens
    bool keeps_stop_string = false;      // in the text
    bool ignore_eos = false;             // bans the tokens that end generation
    bool samples_for_infill = false;     // see InfillSampler
    uint32_t least_indentation = 0;      // see IndentationWatch
    /// So long after the first token, the next line break ends the text.
    std::optional<std::chrono::milliseconds> patience;
    bool cache_prompt = true;
    uint32_t choices = 1;          // for each prompt
    uint32_t alternatives = 0;     // with Sampling::logprobs: how many the reply lists for each token
    bool scores_prompt = false;    // gives Delta::prompt_logprobs
    bool lists_end_token = false;  // in Delta::tokens and Delta::scored
};

}  // namespace vkserve::api
