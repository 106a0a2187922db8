// `vkserve run`: answers in the terminal.

#include <spdlog/spdlog.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <iostream>

#include "engine/base/utf8.h"
#include "engine/files/mapped_file.h"
#include "server/api/completion.h"
#include "server/chat/picture_marks.h"
#include "server/cli/commands.h"
#include "server/cli/projector.h"

namespace vkserve::cli {
namespace {

/// The file may be a pipe. Reading stops once it is too long to be taken.
api::Picture read_picture(const std::string& path) {
    std::ifstream stream(path, std::ios::binary);
    std::string file;
    std::string piece(size_t{1} << 16, '\0');
    while (stream && file.size() <= images::kMaxFileBytes) {
        stream.read(piece.data(), std::ssize(piece));
        file.append(piece, 0, static_cast<size_t>(stream.gcount()));
    }
    if (!stream && !stream.eof()) fail("{}: cannot read it: {}", printable_path(path), std::strerror(errno));
    return {std::move(file), printable_path(path)};
}

/// Prints the answer as it comes, and adds both turns to `messages`. The first message has the pictures.
void converse(api::Backend& backend, const std::string& question, std::span<const api::Picture> pictures,
              Json& messages) {
    if (valid_utf8_prefix(question) < question.size()) fail("the message is not UTF-8: {}", printable(question));
    std::string marks;
    for (size_t i = 0; messages.empty() && i < pictures.size(); ++i) marks += picture_mark(i);
    messages.push_back({{"role", "user"}, {"content", marks + question}});
    const ChatPrompt prompt = backend.render_chat({.messages = &messages, .pictures = pictures.size()});
    api::Completion completion(backend, api::make_prompt(backend, prompt, pictures), backend.defaults);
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
    std::vector<api::Picture> pictures;
    std::ranges::transform(options.image_paths, std::back_inserter(pictures), read_picture);
    const std::shared_ptr<api::Backend> backend =
        load_backend(locate_with_projector(options), with_located_draft(options));
    if (!pictures.empty() && !backend->model->image_recipe)
        fail("--image needs a projector: name it with --mmproj FILE");
    Json messages = Json::array();
    if (options.prompt) {
        converse(*backend, *options.prompt, pictures, messages);
    } else {
        while (const auto question = read_question()) converse(*backend, *question, pictures, messages);
    }
}

}  // namespace vkserve::cli
