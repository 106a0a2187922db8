// /v1/completions.

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "engine/base/utf8.h"
#include "server/api/checks.h"
#include "server/api/endpoints.h"
#include "server/api/read/output_format.h"
#include "server/api/read/prompts.h"
#include "server/api/read/settings.h"
#include "server/api/read/unsupported.h"
#include "server/api/routes/choices_reply.h"
#include "server/api/wire.h"

namespace vkserve::api {
namespace {

constexpr ChoicesReply::Format kTextFormat{
    .id_prefix = "cmpl-", .whole_object = "text_completion", .chunk_object = "text_completion"};

/// The value of a choice's "logprobs": four arrays with an item for each token.
class LogprobColumns {
public:
    LogprobColumns(const Tokenizer& tokenizer, size_t alternatives)
        : tokenizer_(tokenizer), alternatives_(alternatives) {}

    /// `logprobs` is null for a prompt's first token, which nothing predicts.
    void add(Token token, const Logprobs* logprobs, size_t text_offset) {
        const std::string chosen = name_of(token);
        Json top;
        if (logprobs != nullptr) {
            for (const TokenLogprob& entry : most_likely(*logprobs, alternatives_)) {
                top.emplace(name_of(entry.token), entry.logprob);
            }
            top.emplace(chosen, logprobs->chosen.logprob);
        }
        append_item(tokens_, dump_json(chosen));
        append_item(logprobs_, logprobs != nullptr ? dump_json(logprobs->chosen.logprob) : "null");
        append_item(tops_, dump_json(top));
        append_item(offsets_, std::to_string(text_offset));
        ++size_;
    }

    [[nodiscard]] size_t size() const { return size_; }

    [[nodiscard]] std::string json() const {
        return fmt::format(R"({{"tokens":[{}],"token_logprobs":[{}],"top_logprobs":[{}],"text_offset":[{}]}})", tokens_,
                           logprobs_, tops_, offsets_);
    }

private:
    /// Tokens are keys in this format, so OpenAI spells out those that are not text: `bytes:\xe2\x80`.
    [[nodiscard]] std::string name_of(Token token) const {
        const std::string_view bytes = tokenizer_.bytes(token);
        if (valid_utf8_prefix(bytes) == bytes.size()) return std::string(bytes);
        std::string name = "bytes:";
        for (const unsigned char byte : bytes) name += fmt::format("\\x{:02x}", byte);
        return name;
    }

    const Tokenizer& tokenizer_;
    size_t alternatives_;
    size_t size_ = 0;
    std::string tokens_, logprobs_, tops_, offsets_;
};

/// A prompt that the reply repeats.
struct Echo {
    Echo(const Field& prompt, std::vector<Token> prompt_tokens, const Tokenizer& tokenizer)
        : tokens(std::move(prompt_tokens)) {
        OutputText repaired;
        text = repaired.add(prompt.json().is_string() ? prompt.string() : tokenizer.decode(tokens));
        text += repaired.finish();
        characters = characters_begun(text);
    }

    /// What the tokenizer put before the text, such as BOS, gets the offset 0.
    void add_logprobs(std::span<const Logprobs> logprobs, const Tokenizer& tokenizer, LogprobColumns& columns) const {
        const size_t spelled = characters_begun(tokenizer.decode(tokens));
        const size_t added = spelled - std::min(spelled, characters);
        size_t offset = 0;
        for (size_t index = 0; index < tokens.size(); ++index) {
            columns.add(tokens[index], index > 0 ? &logprobs[index - 1] : nullptr, offset - std::min(offset, added));
            offset += characters_begun(tokenizer.bytes(tokens[index]));
        }
    }

    std::vector<Token> tokens;
    std::string text;
    size_t characters = 0;
};

class TextReply final : public ChoicesReply {
public:
    /// `echoes` is empty, or has one for each prompt.
    TextReply(const Field& body, Answer answer, std::vector<Echo> echoes)
        : ChoicesReply(body, std::move(answer), kTextFormat),
          echoes_(std::move(echoes)),
          has_begun_(this->answer().choices()) {}

private:
    Entry write_entry(const Delta& delta) override {
        const Tokenizer& tokenizer = answer().backend().tokenizer;
        const Echo* echo = echoes_.empty() ? nullptr : &echoes_[delta.choice / answer().settings().choices];
        const bool repeats_prompt = echo != nullptr && !has_begun_[delta.choice];
        has_begun_[delta.choice] = true;

        LogprobColumns columns(tokenizer, answer().settings().alternatives);
        if (repeats_prompt && delta.prompt_logprobs) echo->add_logprobs(*delta.prompt_logprobs, tokenizer, columns);
        for (const auto& [logprobs, text_offset] : delta.scored) {
            columns.add(logprobs.chosen.token, &logprobs, text_offset + (echo != nullptr ? echo->characters : 0));
        }
        Entry entry{R"("text":)" + dump_json(repeats_prompt ? echo->text + delta.text : delta.text)};
        if (shows_logprobs(columns.size())) entry.logprobs = columns.json();
        return entry;
    }

    std::vector<Echo> echoes_;
    std::vector<bool> has_begun_;  // for each choice
};

Settings read_text_settings(const Field& body, const Backend& backend, bool echoed) {
    Settings settings = read_settings(body, backend);
    if (const Field top = body["logprobs"]; top && top.json() != false) {
        settings.sampling.logprobs = true;
        settings.alternatives = top.integer(0, kMaxTopLogprobs);
        settings.scores_prompt = echoed;
        // lm-evaluation-harness asks for one token and drops the last logprob, which must not be one of the prompt's.
        settings.lists_end_token = echoed;
    }
    return settings;
}

}  // namespace

http::Response text_completions(const Call& call) {
    const Field& body = call.body;
    Backend& backend = *call.backend;
    refuse_unsupported(body, {"echo", "suffix"});
    const bool echoed = body["echo"].boolean_or(false);
    Settings settings = read_text_settings(body, backend, echoed);

    const Field suffix = body["suffix"];
    const bool fills_gap = suffix && !suffix.string().empty();
    if (fills_gap && echoed) suffix.reject("cannot be combined with 'echo'");
    if (fills_gap) stop_at_end_of_gap(backend, settings);

    std::vector<std::vector<Token>> prompts;
    std::vector<Echo> echoes;
    for (const Field& prompt : list_prompts(body["prompt"], kMaxChoices)) {
        prompts.push_back(fills_gap ? read_gap(prompt, suffix, backend) : read_prompt(prompt, backend));
        check_prompt_length(prompts.back().size(), backend, /*continued=*/true);  // before a long suffix is repeated
        if (echoed) echoes.emplace_back(prompt, prompts.back(), backend.tokenizer);
    }
    Answer answer(call.backend, Completion(backend, std::move(prompts), settings, {read_constraint(body, backend)}));
    return Reply::respond(std::make_shared<TextReply>(body, std::move(answer), std::move(echoes)), call.request);
}

}  // namespace vkserve::api
