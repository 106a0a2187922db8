#pragma once

// The assistant's answer to a conversation, in no API's wire format. The Responses and Messages APIs restate their
// requests as the body of a chat completion, and so share all of its features.

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/api/backend.h"
#include "server/api/completion.h"
#include "server/api/field.h"
#include "server/chat/turn.h"

namespace vkserve::api {

/// A stretch of one choice.
struct AnswerDelta {
    size_t choice = 0;
    std::vector<TurnPart> parts;
    std::vector<ScoredToken> scored;     // if the request asks for logprobs
    std::optional<FinishReason> finish;  // kStop also after tool calls
    std::string stop_string;             // with `finish`, if one ended the choice
};

/// Dropping it cancels what is unfinished.
class Answer {
public:
    /// Checks the body of a chat completion, which need not outlive it, and queues its choices.
    Answer(std::shared_ptr<Backend> backend, const Field& body);

    [[nodiscard]] const Backend& backend() const;
    [[nodiscard]] size_t choices() const;
    [[nodiscard]] bool finished() const;

    /// As Completion::next().
    std::vector<AnswerDelta> next();

    /// Waits for the end and gives each choice as one delta, in which neighbouring text of one kind is joined. Throws
    /// once `connected` is false.
    std::vector<AnswerDelta> whole(const std::function<bool()>& connected);

    /// `prompt_tokens` is known from the start, and `cached_tokens` from the first delta.
    [[nodiscard]] Usage usage() const;

    /// Of Usage::generated_tokens, those that were spent on reasoning.
    [[nodiscard]] uint32_t reasoning_tokens() const;
};

/// The length of the prompt that an Answer to this body would have.
size_t count_prompt_tokens(const Backend& backend, const Field& body);

}  // namespace vkserve::api
