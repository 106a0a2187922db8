#include "server/api/reply.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <random>

#include "server/api/read_settings.h"
#include "server/http/error.h"

namespace vkserve::api {
namespace {

/// How often a reply that sends nothing until its end looks whether its client is still there.
constexpr std::chrono::milliseconds kClientCheckInterval{100};

std::string random_id(std::string_view prefix) {
    std::random_device source;
    return fmt::format("{}{:08x}{:08x}{:08x}", prefix, source(), source(), source());
}

Json usage_json(const Usage& usage) {
    return {{"prompt_tokens", usage.prompt_tokens},
            {"completion_tokens", usage.generated_tokens},
            {"total_tokens", uint64_t{usage.prompt_tokens} + usage.generated_tokens},
            {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}}};
}

/// llama-server's "timings".
Json timings_json(const Usage& usage) {
    Json timings{{"cache_n", usage.cached_tokens}};
    const auto add_phase = [&timings](const std::string& phase, uint32_t tokens, double seconds) {
        timings[phase + "_n"] = tokens;
        timings[phase + "_ms"] = 1000 * seconds;
        timings[phase + "_per_token_ms"] = tokens > 0 ? 1000 * seconds / tokens : 0;
        timings[phase + "_per_second"] = seconds > 0 ? tokens / seconds : 0;
    };
    add_phase("prompt", usage.prompt_tokens - usage.cached_tokens, usage.prompt_seconds);
    add_phase("predicted", usage.generated_tokens, usage.generation_seconds);
    return timings;
}

/// Writes one completion out.
class Reply {
public:
    Reply(std::shared_ptr<Backend> backend, Completion completion, ReplyFormat format, bool streamed)
        : backend_(std::move(backend)),
          completion_(std::move(completion)),
          format_(std::move(format)),
          streamed_(streamed),
          head_(fmt::format(R"({{"id":"{}","object":"{}","created":{},"model":{},"choices":[)",
                            random_id(format_.id_prefix), streamed ? format_.chunk_object : format_.whole_object,
                            std::time(nullptr), dump_json(backend_->name))) {}

    std::string whole(const std::function<bool()>& connected) {
        std::string choices;
        for (Delta& choice : gather(connected)) choices += (choices.empty() ? "" : ",") + written(std::move(choice));
        return message(choices, usage_member() + timings_member());
    }

    void stream(http::EventStream& events, bool include_usage) {
        const char* opening = format_.opening_choice;
        while (!completion_.finished()) {
            if (!events.flush()) return;
            std::vector<Delta> deltas = completion_.next();
            // The opening waits for the first token, so that a client that times its first chunk sees the truth.
            if (opening != nullptr && !deltas.empty()) events.add(message(std::exchange(opening, nullptr)));
            for (Delta& delta : deltas) {
                const bool is_last = &delta == &deltas.back() && !include_usage && completion_.finished();
                events.add(message(written(std::move(delta)), is_last ? timings_member() : ""));
            }
        }
        if (include_usage) events.add(message("", usage_member() + timings_member()));
        events.add("[DONE]");
    }

private:
    /// Waits for the end, and returns each choice as one delta.
    std::vector<Delta> gather(const std::function<bool()>& connected) {
        std::vector<Delta> choices(completion_.choices());
        auto checked = std::chrono::steady_clock::now();
        while (!completion_.finished()) {
            if (const auto now = std::chrono::steady_clock::now(); now - checked >= kClientCheckInterval) {
                if (!connected()) throw http::ProblemError({.status = 499, .message = "the client has left"});
                checked = now;
            }
            for (const Delta& delta : completion_.next()) {
                Delta& choice = choices[delta.choice];
                choice.choice = delta.choice;
                choice.text += delta.text;
                choice.scored.insert(choice.scored.end(), delta.scored.begin(), delta.scored.end());
                choice.finish = delta.finish;
            }
        }
        return choices;
    }

    /// An entry of "choices".
    [[nodiscard]] std::string written(Delta delta) const {
        Json choice;
        choice["index"] = delta.choice;
        format_.put_text(choice, std::move(delta.text), streamed_);
        const bool has_logprobs = format_.logprobs && !(streamed_ && delta.scored.empty());
        choice["logprobs"] = has_logprobs ? format_.logprobs(delta.scored) : Json();
        choice["finish_reason"] = delta.finish ? Json(delta.finish == FinishReason::kStop ? "stop" : "length") : Json();
        return dump_json(choice);
    }

    [[nodiscard]] std::string message(std::string_view choices, std::string_view further_members = "") const {
        return fmt::format("{}{}]{}}}", head_, choices, further_members);
    }

    [[nodiscard]] std::string usage_member() const {
        return R"(,"usage":)" + dump_json(usage_json(completion_.usage()));
    }

    [[nodiscard]] std::string timings_member() const {
        return R"(,"timings":)" + dump_json(timings_json(completion_.usage()));
    }

    std::shared_ptr<Backend> backend_;
    Completion completion_;
    ReplyFormat format_;
    bool streamed_;
    std::string head_;  // what every chunk starts with, written once
};

}  // namespace

http::Response generate_reply(const Call& call, std::vector<std::vector<Token>> prompts, ReplyFormat format) {
    Settings settings = read_settings(call.body, *call.backend);
    settings.sampling.logprobs = static_cast<bool>(format.logprobs);
    const bool streamed = call.body["stream"].boolean_or(false);
    const bool include_usage = call.body["stream_options"]["include_usage"].boolean_or(false);

    const auto reply = std::make_shared<Reply>(call.backend, Completion(*call.backend, std::move(prompts), settings),
                                               std::move(format), streamed);
    if (!streamed)
        return {.await_body = [reply, connected = call.request.connected] { return reply->whole(connected); }};
    return {.stream = [reply, include_usage](http::EventStream& events) { reply->stream(events, include_usage); }};
}

std::span<const TokenLogprob> most_likely(const Logprobs& logprobs, size_t count) {
    const auto top = std::span(logprobs.top).first(count);
    return {top.begin(), std::ranges::find_if(top, [](const TokenLogprob& entry) { return entry.token < 0; })};
}

Json byte_array(std::string_view bytes) { return std::vector<unsigned char>(bytes.begin(), bytes.end()); }

}  // namespace vkserve::api
