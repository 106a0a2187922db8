#include "server/api/backend.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <ctime>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "engine/files/mapped_file.h"
#include "engine/files/text_file.h"
#include "server/chat/named_templates.h"
#include "server/chat/picture_tokens.h"

namespace vkserve::api {
namespace {

std::string file_name(const std::filesystem::path& path) {
    const auto full = std::filesystem::absolute(path).lexically_normal();
    return (full.has_filename() ? full : full.parent_path()).filename().string();
}

std::string read_template(const std::filesystem::path& path) {
    std::string text = read_text_file(path);
    if (text.empty()) fail("{}: the chat template is empty", printable_path(path));
    return text;
}

std::string template_of_flag(const std::string& value) {
    if (const auto source = named_template(value)) return std::string(*source);
    if (value.find("{{") == std::string::npos && value.find("{%") == std::string::npos) {
        fail("--chat-template: '{}' is neither Jinja nor one of {}", printable(value),
             fmt::join(template_names(), ", "));
    }
    if (valid_utf8_prefix(value) < value.size()) fail("--chat-template: the template is not UTF-8 text");
    return value;
}

ChatTemplate load_template(const models::Model& model, const Tokenizer& tokenizer, const BackendOptions& options) {
    const Vocabulary& vocabulary = tokenizer.vocabulary();
    const std::filesystem::path& file = options.chat_template_file;
    const std::string& flag = options.chat_template;
    std::string source = vocabulary.chat_template;
    if (!file.empty() || !flag.empty()) source = file.empty() ? template_of_flag(flag) : read_template(file);
    const std::string placeholder(model.image_recipe ? picture_placeholder(model.image_recipe->family) : "");
    try {
        return {std::move(source), spelling(tokenizer, vocabulary.bos), spelling(tokenizer, vocabulary.eos),
                placeholder};
    } catch (const Error& error) {
        if (!file.empty()) fail("{}: {}", printable_path(file), error.what());
        if (!flag.empty()) fail("--chat-template: {}", error.what());
        fail("{}: {}; --chat-template-file takes another template", vocabulary.source, error.what());
    }
}

std::shared_ptr<const Json> variables_of(const ChatDefaults& chat) {
    const std::string& text = chat.template_variables;
    Json variables = text.empty() ? Json::object() : parse_json(text, "--chat-template-kwargs");
    if (!variables.is_object()) fail("--chat-template-kwargs must be a JSON object");
    if (chat.reasoning) variables["enable_thinking"] = *chat.reasoning;
    return std::make_shared<const Json>(std::move(variables));
}

std::optional<Pooling> pooling_of(const models::Model& model, const BackendOptions& options) {
    if (options.needs_ranker) require_ranker(model);
    if (!options.serves_embeddings && !model.hyper.encodes) return std::nullopt;
    return choose_pooling(model, options.pooling);
}

std::unique_ptr<Runner> note_deployment(std::unique_ptr<runtime::ModelRunner> runner, runtime::Deployment& note) {
    note = runner->deployment();
    return runner;
}

}  // namespace

Backend::Backend(const std::filesystem::path& path, const BackendOptions& options)
    : model(models::open_model(path, options.load.weights)),
      name(options.alias.empty() ? file_name(path) : options.alias),
      defaults(options.defaults),
      chat_defaults(options.chat),
      template_variables(variables_of(options.chat)),
      shows_metrics(options.shows_metrics),
      shows_slots(options.shows_slots),
      pooling(pooling_of(*model, options)),
      infill_tokens(find_infill_tokens(*model)),
      tokenizer(prompt_vocabulary(*model)),
      chat_template(load_template(*model, tokenizer, options)),
      token_index(tokenizer),
      dialect(chat_template, tokenizer, token_index),
      engine(note_deployment(runtime::make_runner(model, options.load), deployment), options.engine,
             options.load.speculation),
      capacity(size_t{options.engine.max_queued} + engine.limits().sequences),
      loaded_at(std::time(nullptr)) {}

ChatPrompt Backend::render_chat(ChatInput input) const {
    if (input.variables == nullptr) input.variables = template_variables.get();
    return dialect.prompt(input, {});
}

std::string spelling(const Tokenizer& tokenizer, std::optional<Token> token) {
    return token ? std::string(tokenizer.bytes(*token)) : std::string();
}

}  // namespace vkserve::api
