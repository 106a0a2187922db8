// Reads a Hugging Face folder. tokenizer.json describes a pipeline of steps; one that is not implemented is refused.

#include <nlohmann/json.hpp>

#include <algorithm>
#include <span>
#include <system_error>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "engine/files/json_file.h"
#include "engine/files/mapped_file.h"
#include "engine/text/vocabulary.h"
#include "engine/text/word_pattern.h"

namespace vkserve {
namespace {

constexpr std::string_view kMetaspace = "\u2581";

/// A value in a file, which may be absent. Its errors name the file.
class Value {
public:
    Value(const Json& json, std::string_view file) : json_(&json), file_(file) {}

    Value operator[](std::string_view key) const { return {json_member(*json_, key), file_}; }
    [[nodiscard]] const Json& json() const { return *json_; }
    [[nodiscard]] bool present() const { return !json_->is_null(); }
    [[nodiscard]] bool is(std::string_view text) const { return json_->is_string() && string() == text; }

    [[noreturn]] void refuse(std::string_view what) const {
        fail("{}: {} is not supported: {}", file_, what, printable(dump_json(*json_), 200));
    }

    [[nodiscard]] bool flag(bool if_absent = false) const {
        expect(json_->is_boolean() || !present(), "true or false");
        return present() ? json_->get<bool>() : if_absent;
    }

    [[nodiscard]] const std::string& string() const {
        expect(json_->is_string(), "a string");
        return json_->get_ref<const std::string&>();
    }

    [[nodiscard]] Token token() const {
        expect(json_->is_number_unsigned() && json_->get<uint64_t>() < kMaxPieces, "a token id");
        return json_->get<Token>();
    }

    [[nodiscard]] size_t count() const {
        expect(json_->is_number_unsigned(), "a count");
        return json_->get<size_t>();
    }

    /// The elements of a list; a value that is no list counts as a list of one, and an absent one as an empty list.
    [[nodiscard]] std::vector<Value> list() const {
        if (present() && !json_->is_array()) return {*this};
        std::vector<Value> elements;
        for (const Json& element : *json_) elements.emplace_back(element, file_);
        return elements;
    }

    /// A stage of the pipeline is absent, one step, or a Sequence of them under `key`.
    [[nodiscard]] std::vector<Value> steps(std::string_view key) const {
        return (*this)["type"].is("Sequence") ? (*this)[key].list() : list();
    }

private:
    void expect(bool holds, std::string_view wanted) const {
        if (!holds) fail("{}: {} stands where {} is needed", file_, printable(dump_json(*json_)), wanted);
    }

    const Json* json_;
    std::string_view file_;
};

bool is_there(const std::filesystem::path& path) {
    std::error_code unreadable;
    return exists(symlink_status(path, unreadable));  // a broken link is there, and reading it fails
}

/// A JSON file that a folder need not have.
class OptionalFile {
public:
    explicit OptionalFile(const std::filesystem::path& path)
        : name_(printable_path(path)), json_(is_there(path) ? read_json_file(path) : Json()) {}

    Value operator[](std::string_view key) const { return Value(json_, name_)[key]; }

private:
    std::string name_;
    Json json_;
};

Piece& piece_at(Vocabulary& vocabulary, Token token) {
    const auto id = static_cast<size_t>(token);
    if (id >= vocabulary.pieces.size()) vocabulary.pieces.resize(id + 1, Piece{.type = TokenType::kUnused});
    return vocabulary.pieces[id];
}

void read_vocab(const Json& vocab, Vocabulary& vocabulary) {
    const bool has_bytes = vocabulary.kind == TokenizerKind::kSentencePiece;
    for (const auto& [text, id] : vocab.get_ref<const Json::object_t&>()) {
        Piece& piece = piece_at(vocabulary, Value(id, vocabulary.source).token());
        if (piece.type != TokenType::kUnused) fail("{}: two tokens have the id {}", vocabulary.source, dump_json(id));
        const bool is_byte = has_bytes && text.size() == 6 && text.starts_with("<0x") && text.ends_with('>');
        piece = {text, is_byte ? TokenType::kByte : TokenType::kNormal};
    }
}

void read_bpe_model(const Value& model, Vocabulary& vocabulary) {
    if (model["type"].present() && !model["type"].is("BPE")) model["type"].refuse("this type of tokenizer");
    for (const std::string_view key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
        if (model[key].present() && !model[key].is("") && model[key].json() != 0) model[key].refuse(key);
    }
    const Json& vocab = model["vocab"].json();
    if (!vocab.is_object() || !model["merges"].json().is_array()) {
        fail("{}: it has no BPE model with a vocab and merges", vocabulary.source);
    }
    const bool byte_fallback = model["byte_fallback"].flag();
    vocabulary.kind = byte_fallback ? TokenizerKind::kSentencePiece : TokenizerKind::kByteLevelBpe;
    vocabulary.pre_tokenizer.ignore_merges = model["ignore_merges"].flag();
    if (byte_fallback && vocabulary.pre_tokenizer.ignore_merges)
        model["ignore_merges"].refuse("ignore_merges with byte_fallback");

    read_vocab(vocab, vocabulary);
    for (const Value& merge : model["merges"].list()) {
        if (const std::vector<Value> pair = merge.list(); pair.size() == 2) {
            vocabulary.merges.emplace_back(pair[0].string(), pair[1].string());
        } else {
            add_merge(vocabulary, merge.string());
        }
    }
}

/// A byte without a piece is dropped, which is right only if the model names no token to stand for it.
void refuse_unknown_bytes(const Value& model, const Vocabulary& vocabulary) {
    const auto is_letter = [](const Piece& piece) {
        return piece.type == TokenType::kNormal && utf8_character_size(piece.text) == piece.text.size();
    };
    if (model["unk_token"].present() && std::ranges::count_if(vocabulary.pieces, is_letter) < 256) {
        model["unk_token"].refuse("an unk_token in place of bytes");
    }
}

void read_byte_level_steps(const Value& root, PreTokenizer& result) {
    for (const Value& step : root["normalizer"].steps("normalizers")) {
        if (!step["type"].is("NFC")) step.refuse("this normalizer");
        result.nfc = true;
    }
    const std::vector<Value> steps = root["pre_tokenizer"].steps("pretokenizers");
    if (steps.empty() || !steps.back()["type"].is("ByteLevel") || steps.back()["add_prefix_space"].flag()) {
        root["pre_tokenizer"].refuse("a pre-tokenizer that does not end in ByteLevel without add_prefix_space");
    }
    for (const Value& step : std::span(steps).first(steps.size() - 1)) {
        if (step["type"].is("Digits")) {
            result.patterns.emplace_back(step["individual_digits"].flag() ? R"(\p{N})" : R"(\p{N}+)");
        } else if (step["type"].is("Split") && step["behavior"].is("Isolated") && step["pattern"]["Regex"].present()) {
            result.patterns.push_back(step["pattern"]["Regex"].string());
        } else {
            step.refuse("this pre-tokenizer");
        }
    }
    if (steps.back()["use_regex"].flag(true)) result.patterns.emplace_back(kGpt2Pattern);
}

SpacePrefix read_metaspace(const Value& step) {
    if (!step["type"].is("Metaspace") || !step["replacement"].is(kMetaspace) || step["split"].flag(true)) {
        step.refuse("with byte_fallback, this pre-tokenizer");
    }
    const Value scheme = step["prepend_scheme"];
    if (scheme.is("first")) return SpacePrefix::kStartIfMissing;
    if (scheme.is("always")) return SpacePrefix::kEveryRunIfMissing;
    if (!scheme.is("never")) scheme.refuse("this prepend_scheme");
    return SpacePrefix::kNever;
}

/// Spaces become marks either in a Metaspace pre-tokenizer or, in older files, in the normalizer.
SpacePrefix read_sentence_piece_steps(const Value& root) {
    const std::vector<Value> normalizers = root["normalizer"].steps("normalizers");
    const std::vector<Value> pre_tokenizers = root["pre_tokenizer"].steps("pretokenizers");
    if (normalizers.empty() && pre_tokenizers.size() == 1) return read_metaspace(pre_tokenizers[0]);
    // Gemma's files cut at spaces, of which the normalizer has left none.
    const auto cuts_at_spaces = [](const Value& step) {
        return step["type"].is("Split") && step["pattern"]["String"].is(" ") && !step["invert"].flag();
    };
    if (!std::ranges::all_of(pre_tokenizers, cuts_at_spaces)) {
        root["pre_tokenizer"].refuse("with byte_fallback, this pre-tokenizer");
    }

    const auto prepends = [](const Value& step) {
        return step["type"].is("Prepend") && step["prepend"].is(kMetaspace);
    };
    const auto replaces = [](const Value& step) {
        return step["type"].is("Replace") && step["pattern"]["String"].is(" ") && step["content"].is(kMetaspace);
    };
    if (normalizers.size() == 1 && replaces(normalizers[0])) return SpacePrefix::kNever;
    if (normalizers.size() == 2 && prepends(normalizers[0]) && replaces(normalizers[1])) return SpacePrefix::kEveryRun;
    root["normalizer"].refuse("with byte_fallback, this normalizer");
}

void read_word_piece_model(const Value& model, Vocabulary& vocabulary) {
    if (!model["vocab"].json().is_object()) fail("{}: its WordPiece model has no vocab", vocabulary.source);
    vocabulary.kind = TokenizerKind::kWordPiece;
    read_vocab(model["vocab"].json(), vocabulary);
    WordPieceRules& rules = vocabulary.word_piece;
    rules.mark = model["continuing_subword_prefix"].string();
    if (rules.mark.empty()) model["continuing_subword_prefix"].refuse("this continuing_subword_prefix");
    rules.max_word_characters = model["max_input_chars_per_word"].count();
    const std::optional<Token> unknown = find_spelling(vocabulary, model["unk_token"].string());
    if (!unknown) model["unk_token"].refuse("an unk_token that the vocab lacks");
    rules.unknown = *unknown;
}

void read_word_piece_steps(const Value& root, WordPieceRules& rules) {
    const std::vector<Value> pre_tokenizers = root["pre_tokenizer"].steps("pretokenizers");
    if (pre_tokenizers.size() != 1 || !pre_tokenizers[0]["type"].is("BertPreTokenizer")) {
        root["pre_tokenizer"].refuse("with WordPiece, a pre-tokenizer other than BertPreTokenizer");
    }
    const std::vector<Value> normalizers = root["normalizer"].steps("normalizers");
    if (normalizers.empty()) return;
    const Value& step = normalizers[0];
    if (normalizers.size() > 1 || !step["type"].is("BertNormalizer")) {
        root["normalizer"].refuse("with WordPiece, a normalizer other than BertNormalizer");
    }
    rules.cleans = step["clean_text"].flag(true);
    rules.isolates_ideographs = step["handle_chinese_chars"].flag(true);
    rules.lowercases = step["lowercase"].flag(true);
    rules.strips_accents = step["strip_accents"].flag(rules.lowercases);
}

/// The model, and the steps before it.
void read_pipeline(const Value& root, Vocabulary& vocabulary) {
    const Value model = root["model"];
    // Old files do not name the type.
    if (model["type"].present() ? model["type"].is("WordPiece") : model["max_input_chars_per_word"].present()) {
        read_word_piece_model(model, vocabulary);
        read_word_piece_steps(root, vocabulary.word_piece);
        return;
    }
    read_bpe_model(model, vocabulary);
    if (vocabulary.kind == TokenizerKind::kByteLevelBpe) {
        read_byte_level_steps(root, vocabulary.pre_tokenizer);
        refuse_unknown_bytes(model, vocabulary);
    } else {
        vocabulary.space_prefix = read_sentence_piece_steps(root);
    }
}

/// Some models leave role markers such as <|user|> without the special flag. GGUF files make them control tokens too.
bool looks_like_control(std::string_view text) {
    return (text.starts_with("<|") && text.ends_with("|>")) ||
           (text.starts_with("<\uFF5C") && text.ends_with("\uFF5C>"));
}

void read_added_tokens(const Value& root, Vocabulary& vocabulary) {
    const bool normalizer_marks_spaces =
        vocabulary.kind == TokenizerKind::kSentencePiece && root["normalizer"].present();
    const bool normalizer_changes_letters = vocabulary.word_piece.lowercases || vocabulary.word_piece.strips_accents;
    for (const Value& added : root["added_tokens"].list()) {
        if (added["single_word"].flag()) added.refuse("an added token with single_word");
        const std::string& text = added["content"].string();
        const bool control = added["special"].flag() || looks_like_control(text);
        if (added["normalized"].flag() && (normalizer_marks_spaces || (normalizer_changes_letters && !control))) {
            added.refuse("a normalized added token");
        }
        piece_at(vocabulary, added["id"].token()) = {.text = text,
                                                     .type = control ? TokenType::kControl : TokenType::kUserDefined,
                                                     .strips_left = added["lstrip"].flag(),
                                                     .strips_right = added["rstrip"].flag()};
    }
}

/// `name` is a token's text, or an object with that as its content.
std::optional<Token> find_named_token(const Value& name, const Vocabulary& vocabulary) {
    if (!name.present()) return std::nullopt;
    const std::string& text = (name.json().is_object() ? name["content"] : name).string();
    const std::optional<Token> token = find_spelling(vocabulary, text);
    if (!token) name.refuse("a special token that tokenizer.json lacks");
    return token;
}

/// `pair` is a token's text and its id.
Token read_paired_token(const Value& pair) {
    const std::vector<Value> parts = pair.list();
    if (parts.size() != 2) pair.refuse("a special token that is not a text and an id");
    return parts[1].token();
}

/// The post-processor may put BOS before the text and EOS after it.
void read_post_processor(const Value& root, Vocabulary& vocabulary) {
    for (const Value& step : root["post_processor"].steps("processors")) {
        if (step["type"].is("ByteLevel")) continue;  // it changes only offsets
        if (step["type"].is("BertProcessing")) {
            vocabulary.bos = read_paired_token(step["cls"]);
            vocabulary.eos = read_paired_token(step["sep"]);
            vocabulary.add_bos = vocabulary.add_eos = true;
            continue;
        }
        if (!step["type"].is("TemplateProcessing")) step.refuse("this post-processor");
        bool after_text = false;
        for (const Value& part : step["single"].list()) {
            if (part["Sequence"].present()) {
                after_text = true;
                continue;
            }
            std::optional<Token>& role = after_text ? vocabulary.eos : vocabulary.bos;
            const std::optional<Token> token = find_named_token(part["SpecialToken"]["id"], vocabulary);
            if (role && role != token) step["single"].refuse("adding a token other than BOS and EOS");
            role = token;
            (after_text ? vocabulary.add_eos : vocabulary.add_bos) = true;
        }
    }
}

void read_end_ids(const OptionalFile& config, Vocabulary& vocabulary) {
    for (const Value& id : config["eos_token_id"].list()) {
        if (!vocabulary.eos) vocabulary.eos = id.token();
        if (id.token() != vocabulary.eos) vocabulary.end_of_turn.push_back(id.token());
    }
}

std::string read_chat_template(const std::filesystem::path& folder, const OptionalFile& settings) {
    if (const std::filesystem::path path = folder / "chat_template.jinja"; is_there(path)) {
        const MappedFile file(path);
        refuse_failed_download(file);
        return std::string(file.text());
    }
    const OptionalFile processor(folder / "chat_template.json");  // of models that take images too
    for (const Value& entry : (settings["chat_template"].present() ? settings : processor)["chat_template"].list()) {
        if (!entry.json().is_object()) return entry.string();
        if (entry["name"].is("default")) return entry["template"].string();
    }
    return "";
}

}  // namespace

Vocabulary read_folder_vocabulary(const std::filesystem::path& folder) {
    const std::string source = printable_path(folder / "tokenizer.json");
    const Json description = read_json_file(folder / "tokenizer.json");
    const Value root(description, source);
    Vocabulary vocabulary{.source = source};
    read_pipeline(root, vocabulary);
    read_added_tokens(root, vocabulary);

    const OptionalFile settings(folder / "tokenizer_config.json");
    const OptionalFile special_names(folder / "special_tokens_map.json");
    const auto named = [&](std::string_view key) {
        return find_named_token(settings[key].present() ? settings[key] : special_names[key], vocabulary);
    };
    const bool is_word_piece = vocabulary.kind == TokenizerKind::kWordPiece;
    vocabulary.bos = named(is_word_piece ? "cls_token" : "bos_token");
    vocabulary.eos = named(is_word_piece ? "sep_token" : "eos_token");
    read_post_processor(root, vocabulary);
    if (is_word_piece) return vocabulary;  // an encoder's configuration has ends of generation only by default
    read_end_ids(OptionalFile(folder / "generation_config.json"), vocabulary);
    read_end_ids(OptionalFile(folder / "config.json"), vocabulary);
    vocabulary.add_bos = settings["add_bos_token"].flag(vocabulary.add_bos) && vocabulary.bos;
    vocabulary.add_eos = settings["add_eos_token"].flag(vocabulary.add_eos) && vocabulary.eos;
    vocabulary.chat_template = read_chat_template(folder, settings);
    return vocabulary;
}

}  // namespace vkserve
