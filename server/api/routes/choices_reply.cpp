#include "server/api/routes/choices_reply.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <ctime>

#include "engine/base/strings.h"
#include "server/api/wire.h"

namespace vkserve::api {
namespace {

Json usage_json(const Answer& answer) {
    const Usage usage = answer.usage();
    return {{"prompt_tokens", usage.prompt_tokens},
            {"completion_tokens", usage.generated_tokens},
            {"total_tokens", uint64_t{usage.prompt_tokens} + usage.generated_tokens},
            {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}},
            {"completion_tokens_details", {{"reasoning_tokens", answer.reasoning_tokens()}}}};
}

std::string choice_json(size_t index, const ChoicesReply::Entry& entry, std::optional<FinishReason> finish) {
    const char* reason = "null";
    if (finish == FinishReason::kLength) reason = R"("length")";
    if (finish == FinishReason::kStop) reason = entry.called_tools ? R"("tool_calls")" : R"("stop")";
    return fmt::format(R"({{"index":{},{},"logprobs":{},"finish_reason":{}}})", index, entry.text, entry.logprobs,
                       reason);
}

}  // namespace

ChoicesReply::ChoicesReply(const Field& body, Answer answer, const Format& format)
    : Reply(body, std::move(answer)),
      head_(fmt::format(R"({{"id":"{}","object":"{}","created":{},"model":{},"choices":[)", random_id(format.id_prefix),
                        streamed() ? format.chunk_object : format.whole_object, std::time(nullptr),
                        dump_json(this->answer().backend().name))),
      opening_(format.opening),
      includes_usage_(body["stream_options"]["include_usage"].boolean_or(false)) {}

bool ChoicesReply::shows_logprobs(size_t tokens) const {
    return answer().settings().sampling.logprobs && (tokens > 0 || !streamed());
}

std::string ChoicesReply::write_whole(std::vector<Delta> choices) {
    std::string entries;
    for (Delta& choice : choices) {
        append_item(entries, choice_json(choice.choice, write_entry(choice), choice.finish));
        choice = {};  // frees its logprobs
    }
    return message(entries, /*with_usage=*/true, /*with_timings=*/true);
}

void ChoicesReply::write_events(Delta delta, bool is_last) {
    // The openings wait for the first token, so that a client that times its first chunk sees the truth. They come in
    // order, or OpenAI's client cannot put the choices together.
    if (!opening_.empty()) {
        const Entry opening{std::string(std::exchange(opening_, {}))};
        for (size_t index = 0; index < answer().choices(); ++index) {
            events().add(message(choice_json(index, opening, {}), /*with_usage=*/false, /*with_timings=*/false));
        }
    }
    const bool with_timings = times_every_chunk() || (is_last && !includes_usage_);
    events().add(
        message(choice_json(delta.choice, write_entry(delta), delta.finish), /*with_usage=*/false, with_timings));
    if (!is_last) return;
    if (includes_usage_) events().add(message("", /*with_usage=*/true, /*with_timings=*/true));
    events().add("[DONE]");
}

std::string ChoicesReply::message(std::string_view choices, bool with_usage, bool with_timings) const {
    Json timings = with_timings ? timings_json(answer().usage()) : Json();
    if (with_timings && answer().has_images()) timings["image_n"] = answer().usage().encoded_tokens;
    return fmt::format("{}{}]{}{}}}", head_, choices,
                       with_usage ? R"(,"usage":)" + dump_json(usage_json(answer())) : "",
                       with_timings ? R"(,"timings":)" + dump_json(timings) : "");
}

}  // namespace vkserve::api
