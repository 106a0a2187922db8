#include "server/api/backend.h"

#include <ctime>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "engine/files/mapped_file.h"

namespace vkserve::api {
namespace {

std::string file_name(const std::filesystem::path& path) {
    const auto full = std::filesystem::absolute(path).lexically_normal();
    return (full.has_filename() ? full : full.parent_path()).filename().string();
}

std::string read_template(const std::filesystem::path& path) {
    const MappedFile file(path);
    constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
    std::string_view text = file.text();
    if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
    if (text.empty()) fail("{}: the chat template is empty", file.name());
    if (valid_utf8_prefix(text) < text.size() || text.find('\0') != std::string_view::npos) {
        fail("{}: the chat template is not UTF-8 text", file.name());
    }
    return std::string(text);
}

ChatTemplate load_template(const Tokenizer& tokenizer, const std::filesystem::path& file) {
    const Vocabulary& vocabulary = tokenizer.vocabulary();
    std::string source = file.empty() ? vocabulary.chat_template : read_template(file);
    try {
        return {std::move(source), spelling(tokenizer, vocabulary.bos), spelling(tokenizer, vocabulary.eos)};
    } catch (const Error& error) {
        if (!file.empty()) fail("{}: {}", printable_path(file), error.what());
        fail("{}: {}; --chat-template-file takes another template", vocabulary.source, error.what());
    }
}

}  // namespace

Backend::Backend(const std::filesystem::path& path, const BackendOptions& options)
    : model(models::open_model(path)),
      name(options.alias.empty() ? file_name(path) : options.alias),
      defaults(options.defaults),
      shows_metrics(options.shows_metrics),
      tokenizer(model->vocabulary),
      chat_template(load_template(tokenizer, options.chat_template_file)),
      engine(runtime::make_runner(model, options.load), options.engine),
      loaded_at(std::time(nullptr)) {}

std::vector<Token> Backend::encode_chat(const ChatInput& input) const {
    const ChatPrompt prompt = chat_template.render(input);
    return tokenizer.encode_prompt(prompt.text, prompt.from_request, /*add_bos=*/true);
}

std::string spelling(const Tokenizer& tokenizer, std::optional<Token> token) {
    return token ? std::string(tokenizer.bytes(*token)) : std::string();
}

}  // namespace vkserve::api
