#include "server/api/read/prompts.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "server/api/read/settings.h"

namespace vkserve::api {
namespace {

void append(std::vector<Token>& tokens, const std::vector<Token>& more) {
    tokens.insert(tokens.end(), more.begin(), more.end());
}

/// Adds a string or an array of token ids and strings, with `add_text` for each string.
void append_mixed(std::vector<Token>& tokens, const Field& field, const Backend& backend,
                  const std::function<void(const std::string&)>& add_text) {
    if (!field.json().is_array()) return add_text(field.string());
    field.each_item([&](const Field& item) {
        if (item.json().is_string()) {
            add_text(item.string());
        } else {
            tokens.push_back(read_token(item, backend));
        }
    });
}

/// Builds a prompt for filling in the middle, in the order prefix, suffix, middle.
class GapPrompt {
public:
    /// `asker` is the field to blame if the model cannot do that.
    GapPrompt(const Backend& backend, const Field& asker) : backend_(backend), marks_(backend.infill_tokens) {
        if (!marks_.prefix || !marks_.suffix || !marks_.middle) {
            asker.reject("needs a model that has tokens for filling in the middle");
        }
        const Vocabulary& vocabulary = backend.tokenizer.vocabulary();
        if (vocabulary.add_bos) tokens_.push_back(*vocabulary.bos);
    }

    /// The names that stand in for missing ones are llama-server's, so that the model sees the same prompt.
    void add_other_files(const Field& files) {
        if (marks_.repository) add_name(*marks_.repository, "myproject");
        if (files) files.each_item([this](const Field& file) { add_file(file); });
        if (marks_.file) add_name(*marks_.file, "filename");
    }

    /// `begun`, which may be absent, follows the prefix.
    std::vector<Token> finish(const Field& prefix, const std::optional<Field>& begun, const Field& suffix) && {
        tokens_.push_back(*marks_.prefix);
        add_field(prefix);
        if (begun && *begun) add_field(*begun);
        tokens_.push_back(*marks_.suffix);
        add_field(suffix);
        tokens_.push_back(*marks_.middle);
        return std::move(tokens_);
    }

private:
    void add_text(const std::string& text) { append(tokens_, backend_.tokenizer.encode(text)); }

    void add_field(const Field& field) {
        append_mixed(tokens_, field, backend_, [this](const std::string& text) { add_text(text); });
    }

    void add_name(Token mark, const std::string& name) {
        tokens_.push_back(mark);
        add_text(name + '\n');
    }

    void add_file(const Field& file) {
        const Field name = file["filename"];
        if (marks_.file) {
            add_name(*marks_.file, name ? name.string() : "tmp");
        } else {
            add_text("\n\n--- snippet ---\n\n");
        }
        add_text(file["text"].string());
    }

    const Backend& backend_;
    const InfillTokens& marks_;
    std::vector<Token> tokens_;
};

}  // namespace

std::vector<Field> list_prompts(const Field& field, size_t most) {
    const Json& value = field.json();
    const auto is_token = [](const Json& item) { return item.is_number(); };
    if (!value.is_array() || std::any_of(value.begin(), value.end(), is_token)) return {field};
    if (value.empty() || value.size() > most) field.reject(fmt::format("must hold 1 to {} prompts", most));
    std::vector<Field> prompts;
    field.each_item([&](const Field& prompt) { prompts.push_back(prompt); });
    return prompts;
}

std::vector<Token> read_prompt(const Field& field, const Backend& backend) {
    std::vector<Token> tokens;
    append_mixed(tokens, field, backend, [&](const std::string& text) {
        append(tokens, backend.tokenizer.encode_prompt(text, {}, /*add_bos=*/tokens.empty()));
    });
    return tokens;
}

std::vector<Token> read_gap(const Field& prefix, const Field& suffix, const Backend& backend) {
    return GapPrompt(backend, suffix).finish(prefix, std::nullopt, suffix);
}

std::vector<Token> read_infill(const Field& body, const Backend& backend) {
    GapPrompt prompt(backend, body["input_suffix"]);
    prompt.add_other_files(body["input_extra"]);
    return std::move(prompt).finish(body["input_prefix"], body["prompt"], body["input_suffix"]);
}

void stop_at_end_of_gap(const Backend& backend, Settings& settings) {
    if (settings.ignore_eos) return;
    append(settings.stop_tokens, backend.infill_tokens.ends_of_gap());
}

}  // namespace vkserve::api
