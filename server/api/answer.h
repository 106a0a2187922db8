#pragma once

// The assistant's answer to a conversation, in no API's wire format. The Responses and Messages APIs restate their
// requests as the body of a chat completion, and so share all of its features.

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "server/api/backend.h"
#include "server/api/completion.h"
#include "server/api/endpoints.h"
#include "server/api/field.h"
#include "server/api/read/pictures.h"

namespace vkserve::api {

/// A Completion that keeps its backend alive.
class Answer {
public:
    /// Checks the body of a chat completion, which need not outlive it, and queues its choices. `pictures` has those
    /// that its messages hold as marks already.
    Answer(const Call& call, const Field& body, PictureList pictures);

    /// For prompts that are no conversation.
    Answer(std::shared_ptr<Backend> backend, Completion completion)
        : backend_(std::move(backend)), completion_(std::move(completion)) {}

    [[nodiscard]] const Backend& backend() const { return *backend_; }
    [[nodiscard]] const Settings& settings() const { return completion_.settings(); }
    [[nodiscard]] size_t choices() const { return completion_.choices(); }
    [[nodiscard]] bool has_images() const { return completion_.has_images(); }
    [[nodiscard]] bool finished() const { return completion_.finished(); }

    std::vector<Delta> next() { return completion_.next(); }
    std::vector<Delta> whole(const std::function<bool()>& connected) { return completion_.whole(connected); }

    /// `prompt_tokens` is known from the start, and `cached_tokens` from the first delta.
    [[nodiscard]] Usage usage() const { return completion_.usage(); }

    /// Of Usage::generated_tokens, those that were spent on reasoning.
    [[nodiscard]] uint32_t reasoning_tokens() const { return completion_.reasoning_tokens(); }

private:
    std::shared_ptr<Backend> backend_;
    Completion completion_;
};

/// The prompt that an Answer to this body would have, with a placeholder for each picture.
ChatPrompt render_prompt(const Backend& backend, const Field& body);

/// Its length, with the pictures' tokens.
size_t count_prompt_tokens(const Backend& backend, const Field& body, PictureList pictures);

}  // namespace vkserve::api
