#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "engine/engine.h"
#include "server/api/backend.h"
#include "server/api/chat_prompt.h"
#include "server/api/choice_text.h"
#include "server/api/delta.h"
#include "server/api/indentation.h"
#include "server/api/settings.h"

namespace vkserve::api {

inline constexpr size_t kMaxChoices = 256;  // over all the prompts of a request

/// What binds and what reads the output of each choice. Either may be empty.
struct OutputForm {
    ConstraintMaker make_constraint;
    std::function<std::unique_ptr<TurnParser>()> make_parser;
};

/// The continuations of one request's prompts, as text. Dropping it cancels them. The backend must outlive it.
class Completion {
public:
    /// Queues every choice or, if a prompt is too long or the queue is full, none.
    Completion(Backend& backend, std::vector<std::vector<Token>> prompts, const Settings& settings,
               const OutputForm& form = {});
    Completion(Backend& backend, Prompt prompt, const Settings& settings, const OutputForm& form = {});

    [[nodiscard]] const Settings& settings() const { return settings_; }
    [[nodiscard]] size_t choices() const { return choices_.size(); }
    [[nodiscard]] bool has_images() const { return has_images_; }
    [[nodiscard]] bool finished() const;

    /// A delta for each new token that brings text or logprobs, and a last one for each choice that has ended. Returns
    /// nothing after a short wait, and never very many, so that the caller can look after its client. Throws if the
    /// engine gives up, or if the caller falls too far behind it.
    std::vector<Delta> next();

    /// Waits for the end and gives each choice as one delta. Throws once `connected` is false.
    std::vector<Delta> whole(const std::function<bool()>& connected);

    /// The tokens added up, with each prompt counted once, and the longest of the choices' times.
    [[nodiscard]] Usage usage() const;

    [[nodiscard]] uint32_t reasoning_tokens() const;

private:
    using Seconds = std::chrono::duration<double>;

    struct Choice {
        std::optional<Generation> generation;  // gone once the choice has ended
        ChoiceText text;
        IndentationWatch indentation;
        Usage usage;    // counts only the tokens that were taken, not those drawn past a stop string
        Delta pending;  // the tokens that have brought nothing yet
        size_t characters = 0;
        bool awaits_prompt_logprobs = false;
    };

    void start(Backend& backend, std::vector<Prompt> prompts, const OutputForm& form);
    void start_choices(Backend& backend, Request request, const OutputForm& form);
    [[nodiscard]] bool is_first_of_prompt(size_t index) const { return index % settings_.choices == 0; }
    void check_logprob_count(size_t tokens) const;

    void take(size_t index, Events events);
    void share_prompt_logprobs(size_t first, std::vector<Logprobs> logprobs);
    /// Returns a reason if the token, drawn `time` after the first, ends the choice.
    std::optional<FinishReason> take_token(size_t index, const GeneratedToken& token, Seconds time);
    void end(size_t index, FinishReason reason);
    void release(size_t index);

    const Tokenizer* tokenizer_;
    Settings settings_;
    bool has_images_ = false;
    std::vector<Token> listed_end_tokens_;  // the engine would withhold them, so it is not told of them
    std::vector<Choice> choices_;
    std::deque<Delta> ready_;
};

}  // namespace vkserve::api
