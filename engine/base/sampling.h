#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/base/token.h"

namespace vkserve {

inline constexpr uint32_t kMaxLogitBiases = 8192;    // entries in one request
inline constexpr uint32_t kMaxPenaltyWindow = 8192;  // tokens
inline constexpr uint32_t kMaxTopLogprobs = 20;

struct LogitBias {
    Token token;
    float bias;  // minus infinity bans the token
};

/// How one request chooses its tokens. ops::Sample defines the meaning; the defaults are llama-server's.
struct Sampling {
    float temperature = 0.8F;  // at most 0: greedy
    uint32_t top_k = 40;       // 0: off
    float top_p = 0.95F;
    float min_p = 0.05F;
    float repeat_penalty = 1;
    float frequency_penalty = 0;
    float presence_penalty = 0;
    uint32_t penalty_window = 64;  // the penalties count this many of the latest tokens, the prompt's included
    uint64_t seed = 0;
    std::vector<LogitBias> biases;  // at most one for a token
    bool logprobs = false;

    [[nodiscard]] bool has_penalties() const {
        return penalty_window > 0 && (repeat_penalty != 1 || frequency_penalty != 0 || presence_penalty != 0);
    }

    /// The last of a sequence's `tokens`, which the penalties count in the draws after its last `draws` tokens.
    [[nodiscard]] std::span<const Token> penalised(std::span<const Token> tokens, uint32_t draws = 1) const {
        return tokens.last(has_penalties() ? std::min<size_t>(tokens.size(), penalty_window + draws - 1) : 0);
    }
};

struct TokenLogprob {
    Token token;  // -1 past the end of a tiny vocabulary
    float logprob;
};

/// Natural logarithms of the raw model's probabilities: before bias, penalties and temperature.
struct Logprobs {
    TokenLogprob chosen;
    std::array<TokenLogprob, kMaxTopLogprobs> top;  // most likely first; of equals, the lower id
};

}  // namespace vkserve
