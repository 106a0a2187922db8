#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "server/api/backend.h"
#include "server/api/output_text.h"
#include "server/api/settings.h"

namespace vkserve::api {

enum class FinishReason : uint8_t { kStop, kLength };

struct ScoredToken {
    Logprobs logprobs;
    size_t text_offset;  // characters of the choice's text before this token
};

/// A stretch of one choice.
struct Delta {
    size_t choice = 0;                // the index of its prompt
    std::string text;                 // valid UTF-8; it may lag behind the tokens
    std::vector<ScoredToken> scored;  // if the settings ask for logprobs
    std::optional<FinishReason> finish;
};

/// The continuations of one request's prompts, as text. Dropping it cancels them. The backend must outlive it.
class Completion {
public:
    /// Queues every prompt or, if one is too long or the queue is full, none.
    Completion(Backend& backend, std::vector<std::vector<Token>> prompts, const Settings& settings);

    [[nodiscard]] size_t choices() const { return choices_.size(); }
    [[nodiscard]] bool finished() const;

    /// A delta for each new token that brings text or logprobs, and a last one for each choice that has ended. Returns
    /// nothing after a short wait, so that the caller can look after its client. Throws if the engine gives up.
    std::vector<Delta> next();

    /// The choices' tokens added up, and the longest of their times.
    [[nodiscard]] Usage usage() const;

private:
    struct Choice {
        std::optional<Generation> generation;  // gone once the choice has ended
        OutputText text;
        Usage usage;  // counts only the tokens that were taken, not those drawn past a stop string
        size_t characters = 0;
    };

    void take(size_t index, Events events, std::vector<Delta>& deltas);
    Delta take_token(size_t index, const GeneratedToken& token);

    const Tokenizer* tokenizer_;
    bool wants_no_tokens_;  // the engine draws at least one, which is then dropped
    std::vector<Choice> choices_;
};

}  // namespace vkserve::api
