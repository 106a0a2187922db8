// `vkserve run`: answers in the terminal.

#include <spdlog/spdlog.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <iostream>

#include "engine/base/utf8.h"
#include "server/api/completion.h"
#include "server/cli/commands.h"

namespace vkserve::cli {
namespace {

/// Prints the answer as it comes, and adds both turns to `messages`.
void converse(api::Backend& backend, const std::string& question, Json& messages) {
    if (valid_utf8_prefix(question) < question.size()) fail("the message is not UTF-8: {}", printable(question));
    messages.push_back({{"role", "user"}, {"content", question}});
    api::Completion completion(backend, {backend.encode_chat({.messages = &messages})}, backend.defaults);
    std::string answer;
    while (!completion.finished()) {
        for (const api::Delta& delta : completion.next()) {
            std::cout << delta.text << std::flush;
            answer += delta.text;
        }
    }
    std::cout << '\n' << std::flush;
    messages.push_back({{"role", "assistant"}, {"content", answer}});

    const Usage usage = completion.usage();
    spdlog::debug("{} prompt tokens ({} cached) in {:.3f} s, {} generated in {:.3f} s", usage.prompt_tokens,
                  usage.cached_tokens, usage.prompt_seconds, usage.generated_tokens, usage.generation_seconds);
}

/// The next line that is not empty, or nothing at the end of the input.
std::optional<std::string> read_question() {
    std::string line;
    while (line.empty()) {
        if (isatty(STDIN_FILENO) != 0) std::cerr << "> ";
        if (!std::getline(std::cin, line)) return std::nullopt;
        if (line.ends_with('\r')) line.pop_back();
    }
    return line;
}

}  // namespace

void run_chat(const Options& options) {
    api::Backend backend(locate_model(options.model), options.backend);
    Json messages = Json::array();
    if (options.prompt) {
        converse(backend, *options.prompt, messages);
    } else {
        while (const auto question = read_question()) converse(backend, *question, messages);
    }
}

}  // namespace vkserve::cli
