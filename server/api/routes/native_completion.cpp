// llama-server's own /completion and /infill.

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "server/api/endpoints.h"
#include "server/api/json_text.h"
#include "server/api/read/output_format.h"
#include "server/api/read/prompts.h"
#include "server/api/read/settings.h"
#include "server/api/read/unsupported.h"
#include "server/api/reply.h"
#include "server/api/wire.h"

namespace vkserve::api {
namespace {

constexpr size_t kMaxResponseFields = 64;
constexpr std::string_view kScoresKey = "completion_probabilities";

/// Paths such as "timings/prompt_n".
std::vector<std::string> read_response_fields(const Field& field) {
    std::vector<std::string> paths;
    if (!field) return paths;
    if (field.json().size() > kMaxResponseFields)
        field.reject(fmt::format("has more than {} names", kMaxResponseFields));
    field.each_item([&paths](const Field& path) { paths.push_back(path.string()); });
    return paths;
}

/// Null if `path` leads nowhere.
const Json* follow(const Json& value, std::string_view path) {
    const size_t slash = path.find('/');
    const auto found = value.find(path.substr(0, slash));
    if (found == value.end()) return nullptr;
    return slash == std::string_view::npos ? &*found : follow(*found, path.substr(slash + 1));
}

const char* stop_type(const Delta& delta) {
    if (delta.finish == FinishReason::kLength) return "limit";
    return delta.stop_string.empty() ? "eos" : "word";
}

class NativeReply final : public Reply {
public:
    NativeReply(const Field& body, Answer answer, std::vector<std::vector<Token>> prompts)
        : Reply(body, std::move(answer)),
          prompts_(std::move(prompts)),
          returns_tokens_(body["return_tokens"].boolean_or(false)),
          chosen_fields_(read_response_fields(body["response_fields"])),
          has_new_line_(this->answer().choices()) {}

private:
    std::string write_whole(std::vector<Delta> choices) override {
        std::string results;
        for (Delta& choice : choices) {
            note_new_line(choice);
            if (!returns_tokens_) choice.tokens.clear();
            append_item(results, result(choice));
        }
        return choices.size() == 1 ? results : '[' + results + ']';
    }

    /// Clients take no text from the event that has "stop", so what was held back comes in one before it.
    void write_events(Delta delta, bool /*is_last*/) override {
        note_new_line(delta);
        if (!delta.text.empty() || !delta.tokens.empty()) {
            Json chunk = progress(delta, /*stop=*/false);
            if (times_every_chunk()) chunk["timings"] = timings_json(delta.usage);
            events().add(with_probabilities(chunk, delta));
        }
        if (!delta.finish) return;
        events().add(result(
            {.choice = delta.choice, .finish = delta.finish, .stop_string = delta.stop_string, .usage = delta.usage}));
    }

    void note_new_line(const Delta& delta) {
        if (delta.text.find('\n') != std::string::npos) has_new_line_[delta.choice] = true;
    }

    static Json progress(const Delta& delta, bool stop) {
        return {{"index", delta.choice},
                {"content", delta.text},
                {"tokens", delta.tokens},
                {"stop", stop},
                {"id_slot", -1},
                {"tokens_predicted", delta.usage.generated_tokens},
                {"tokens_evaluated", delta.usage.prompt_tokens}};
    }

    [[nodiscard]] std::string result(const Delta& delta) const {
        const Backend& backend = answer().backend();
        const uint32_t length = delta.usage.prompt_tokens + delta.usage.generated_tokens;
        Json all = progress(delta, /*stop=*/true);
        all["model"] = backend.name;
        all["generation_settings"] = settings_json(answer().settings());
        all["prompt"] = backend.tokenizer.decode(prompts_[delta.choice / answer().settings().choices]);
        all["has_new_line"] = static_cast<bool>(has_new_line_[delta.choice]);
        all["truncated"] = delta.finish == FinishReason::kLength && length >= backend.engine.limits().context;
        all["stop_type"] = stop_type(delta);
        all["stopping_word"] = delta.stop_string;
        all["tokens_cached"] = std::max(length - 1, delta.usage.prompt_tokens);  // the last one drawn is never run
        all["timings"] = timings_json(delta.usage);
        if (chosen_fields_.empty()) return with_probabilities(all, delta);

        Json chosen = Json::object();
        for (const std::string& path : chosen_fields_) {
            if (const Json* value = follow(all, path)) chosen[path] = *value;
        }
        return std::ranges::count(chosen_fields_, kScoresKey) > 0 ? with_probabilities(chosen, delta)
                                                                  : dump_json(chosen);
    }

    [[nodiscard]] std::string with_probabilities(const Json& object, const Delta& delta) const {
        if (delta.scored.empty()) return dump_json(object);
        return with_member(dump_json(object), kScoresKey,
                           scored_array(delta.scored, answer().settings().alternatives, answer().backend().tokenizer));
    }

    std::vector<std::vector<Token>> prompts_;
    bool returns_tokens_;
    std::vector<std::string> chosen_fields_;
    std::vector<bool> has_new_line_;  // for each choice
};

Settings read_native_settings(const Call& call) {
    refuse_unsupported(call.body, {"n_probs", "response_fields"});
    Settings settings = read_settings(call.body, *call.backend);
    for (const char* name : {"logprobs", "n_probs"}) {
        const Field count = call.body[name];
        if (count && count.json() != false) settings.alternatives = count.integer(0, kMaxTopLogprobs);
    }
    settings.sampling.logprobs = settings.alternatives > 0;
    settings.lists_end_token = settings.sampling.logprobs || call.body["return_tokens"].boolean_or(false);
    return settings;
}

http::Response respond(const Call& call, std::vector<std::vector<Token>> prompts, const Settings& settings) {
    Backend& backend = *call.backend;
    Answer answer(call.backend, Completion(backend, prompts, settings, {read_constraint(call.body, backend)}));
    return Reply::respond(std::make_shared<NativeReply>(call.body, std::move(answer), std::move(prompts)),
                          call.request);
}

}  // namespace

http::Response native_completion(const Call& call) {
    const Settings settings = read_native_settings(call);
    std::vector<std::vector<Token>> prompts;
    for (const Field& prompt : list_prompts(call.body["prompt"], kMaxChoices)) {
        prompts.push_back(read_prompt(prompt, *call.backend));
    }
    return respond(call, std::move(prompts), settings);
}

http::Response infill(const Call& call) {
    Settings settings = read_native_settings(call);
    stop_at_end_of_gap(*call.backend, settings);
    return respond(call, {read_infill(call.body, *call.backend)}, settings);
}

}  // namespace vkserve::api
