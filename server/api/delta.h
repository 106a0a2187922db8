#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "server/chat/turn.h"

namespace vkserve::api {

enum class FinishReason : uint8_t { kStop, kLength };

struct ScoredToken {
    Logprobs logprobs;
    size_t text_offset;  // characters of the choice's text before this token
};

/// A stretch of one choice. Its text may lag behind its tokens.
struct Delta {
    size_t choice = 0;                   // a prompt's choices are neighbours
    std::vector<TurnPart> parts;         // if the output is parsed as a turn
    std::vector<ScoredToken> scored;     // if the settings ask for logprobs
    std::optional<FinishReason> finish;  // kStop also after tool calls
    std::string stop_string;             // with `finish`, if one ended the choice
    std::string text;                    // in place of `parts` if the output is not parsed; valid UTF-8
    std::vector<Token> tokens;
    Usage usage;  // of this choice alone, up to here

    /// With Settings::scores_prompt, in a choice's first delta: an entry for each token of the prompt but the first.
    std::shared_ptr<const std::vector<Logprobs>> prompt_logprobs;

    /// Adds the choice's next stretch, and joins neighbouring text of one kind.
    void append(Delta next);
};

}  // namespace vkserve::api
