#include "server/api/answer.h"

#include "server/api/checks.h"
#include "server/api/read/conversation.h"
#include "server/api/read/settings.h"

namespace vkserve::api {
namespace {

Settings read_chat_settings(const Field& body, const Backend& backend) {
    Settings settings = read_settings(body, backend);
    settings.sampling.logprobs = body["logprobs"].boolean_or(false);
    const Field top = body["top_logprobs"];
    settings.alternatives = top ? top.integer(0, kMaxTopLogprobs) : 0;
    if (settings.alternatives > 0 && !settings.sampling.logprobs) top.reject("needs 'logprobs' to be true");
    return settings;
}

Completion start_turn(const Call& call, const Field& body, PictureList pictures) {
    Backend& backend = *call.backend;
    const Conversation conversation(body, backend, std::move(pictures));
    const Settings settings = read_chat_settings(body, backend);
    const Turn turn = backend.dialect.prepare(conversation.input(), conversation.rules());
    size_t file_bytes = 0;
    for (const Picture& picture : conversation.pictures()) file_bytes += picture.file_bytes();
    const auto before_each = [&] {
        call.turn.set_files_aside(file_bytes);
        check_client(call.request.connected);
    };
    Prompt prompt = make_prompt(backend, turn.prompt, conversation.pictures(), {settings.cache_prompt, before_each});
    return {backend, std::move(prompt), settings, {turn.make_constraint, turn.make_parser}};
}

}  // namespace

Answer::Answer(const Call& call, const Field& body, PictureList pictures)
    : backend_(call.backend), completion_(start_turn(call, body, std::move(pictures))) {}

ChatPrompt render_prompt(const Backend& backend, const Field& body) {
    const Conversation conversation(body, backend, PictureList(backend));
    return backend.dialect.prompt(conversation.input(), conversation.rules());
}

size_t count_prompt_tokens(const Backend& backend, const Field& body, PictureList pictures) {
    const Conversation conversation(body, backend, std::move(pictures));
    const ChatPrompt prompt = backend.dialect.prompt(conversation.input(), conversation.rules());
    return prompt_length(backend, prompt, conversation.pictures());
}

}  // namespace vkserve::api
