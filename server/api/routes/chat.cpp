// /v1/chat/completions and /apply-template.

#include <nlohmann/json.hpp>

#include "engine/base/strings.h"
#include "server/api/endpoints.h"
#include "server/api/routes/choices_reply.h"
#include "server/api/wire.h"

namespace vkserve::api {
namespace {

constexpr ChoicesReply::Format kChatFormat{
    .id_prefix = "chatcmpl-",
    .whole_object = "chat.completion",
    .chunk_object = "chat.completion.chunk",
    .opening = R"("delta":{"role":"assistant","content":""})",
};

void append_text(Json& member, const std::string& text) {
    if (member.is_null()) member = "";
    member.get_ref<std::string&>() += text;
}

class ChatReply final : public ChoicesReply {
public:
    explicit ChatReply(const Call& call)
        : ChoicesReply(call.body, Answer(call, call.body, PictureList(*call.backend)), kChatFormat),
          calls_(answer().choices()) {}

private:
    Entry write_entry(const Delta& delta) override {
        size_t& calls = calls_[delta.choice];
        Json message =
            streamed() ? Json::object() : Json{{"role", "assistant"}, {"content", nullptr}, {"refusal", nullptr}};
        for (const TurnPart& part : delta.parts) add_part(part, calls, message);
        if (!streamed() && calls == 0) append_text(message["content"], "");

        Entry entry{(streamed() ? R"("delta":)" : R"("message":)") + dump_json(message)};
        entry.called_tools = calls > 0;
        if (shows_logprobs(delta.scored.size())) {
            const size_t alternatives = answer().settings().alternatives;
            entry.logprobs = R"({"content":)" + scored_array(delta.scored, alternatives, answer().backend().tokenizer);
            entry.logprobs += '}';
        }
        return entry;
    }

    /// A chunk has one entry for each call that it touches, and only a call's first has its id, type and name.
    void add_part(const TurnPart& part, size_t& calls, Json& message) const {
        switch (part.kind) {
            case TurnPart::Kind::kContent:
                return append_text(message["content"], part.text);
            case TurnPart::Kind::kReasoning:
                return append_text(message["reasoning_content"], part.text);
            case TurnPart::Kind::kCall: {
                Json& call = message["tool_calls"].emplace_back();
                if (streamed()) call["index"] = calls;
                call["id"] = random_id("call_");
                call["type"] = "function";
                call["function"] = {{"name", part.text}, {"arguments", ""}};
                ++calls;
                return;
            }
            case TurnPart::Kind::kArguments: {
                Json& touched = message["tool_calls"];
                if (touched.empty()) touched.emplace_back()["index"] = calls - 1;
                return append_text(touched.back()["function"]["arguments"], part.text);
            }
        }
    }

    std::vector<size_t> calls_;  // for each choice, how many have begun
};

}  // namespace

http::Response chat_completions(const Call& call) {
    return Reply::respond(std::make_shared<ChatReply>(call), call.request);
}

http::Response apply_template(const Call& call) {
    return {dump_json({{"prompt", render_prompt(*call.backend, call.body).text}})};
}

}  // namespace vkserve::api
