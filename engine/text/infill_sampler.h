#pragma once

#include <cstdint>
#include <vector>

#include "engine/base/sampling.h"
#include "engine/text/tokenizer.h"

namespace vkserve {

/// The sampler that editors ask for when they fill a gap in code: it would rather end the text than guess.
/// It sees only the model's likeliest tokens, so its top-k is at most kMaxTopLogprobs. After the usual filters:
///
/// 1. If ending is likely enough, the text ends. The more candidates there are, the less it takes.
/// 2. Tokens of which one begins the other, such as "ret" and "return", count as one: the likelier.
/// 3. Text that is unlikely even so is dropped, and if none is left, the text ends.
/// 4. Each token that is left is drawn by its own likelihood.
class InfillSampler {
public:
    struct Candidate {
        Token token;
        double share;
    };

    /// Takes the filters and the seed of `sampling`. The tokenizer must outlive it. Fails if that has no end token.
    /// `ends_of_gap` count as end tokens too.
    InfillSampler(const Tokenizer& tokenizer, Sampling sampling, std::vector<Token> ends_of_gap);

    /// A draw, which is a function of the seed and the position.
    Token operator()(const Logprobs& likeliest, uint32_t position) const;

private:
    using Candidates = std::vector<Candidate>;

    /// What may be drawn, with shares that add up to 1.
    [[nodiscard]] Candidates odds(const Logprobs& likeliest) const;

    [[nodiscard]] bool ends(const Candidate& candidate) const;
    [[nodiscard]] Candidates filtered(const Logprobs& likeliest) const;
    [[nodiscard]] Candidates joined(const Candidates& candidates) const;

    /// Returns how many tokens of text are left.
    size_t drop_text_below(double least, Candidates& candidates) const;

    const Tokenizer* tokenizer_;
    Sampling sampling_;
    std::vector<Token> ends_of_gap_;
};

}  // namespace vkserve
