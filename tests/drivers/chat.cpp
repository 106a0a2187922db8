// Reads one JSON case a line, and answers each with a line {"text", "ranges"} or {"error"}.
//   {"template", "variables"}: plain Jinja, to which every variable is the request's.
//   {"template", "messages", "tools", "variables", "bos", "eos", "add_generation_prompt"}: a chat template.
// With a model's folder as the argument, chats use its template and the answers also hold "tokens".

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <nlohmann/json.hpp>

#include <iostream>
#include <optional>

#include "engine/text/tokenizer.h"
#include "server/chat/chat_template.h"
#include "server/chat/jinja/json_values.h"
#include "server/chat/jinja/template.h"

namespace vkserve {
namespace {

ChatPrompt render_plain(Json& request) {
    const jinja::Template parsed(request["template"].get<std::string>());
    jinja::Heap heap;
    const jinja::Text text = parsed.render(jinja::from_json(request["variables"], jinja::Origin::kRequest).dict());
    return {std::string(text.view()), text.request_ranges()};
}

ChatPrompt render_chat(const Json& request, const std::string& model_template) {
    const ChatTemplate chat(request.value("template", model_template), request.at("bos"), request.at("eos"));
    return chat.render(
        {&request.at("messages"), &request.at("tools"), &request.at("variables"), request.at("add_generation_prompt")});
}

Json answer(Json request, const std::optional<Tokenizer>& tokenizer) {
    try {
        const std::string model_template = tokenizer ? tokenizer->vocabulary().chat_template : "";
        const ChatPrompt prompt =
            request.contains("messages") ? render_chat(request, model_template) : render_plain(request);
        Json result = {{"text", prompt.text}, {"ranges", Json::array()}};
        for (const auto& [begin, end] : prompt.from_request) result["ranges"].push_back({begin, end});
        if (tokenizer) result["tokens"] = tokenizer->encode_prompt(prompt.text, prompt.from_request, false);
        return result;
    } catch (const Error& error) {
        return {{"error", error.what()}};
    }
}

}  // namespace
}  // namespace vkserve

int main(int argc, char** argv) {
    spdlog::set_default_logger(spdlog::stderr_logger_st("chat"));
    std::optional<vkserve::Tokenizer> tokenizer;
    if (argc > 1) tokenizer.emplace(vkserve::read_folder_vocabulary(argv[1]));
    for (std::string line; std::getline(std::cin, line);) {
        std::cout << vkserve::dump_json(vkserve::answer(vkserve::parse_json(line, "a case"), tokenizer)) << '\n';
    }
}
