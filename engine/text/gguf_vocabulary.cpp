// Reads the tokenizer.* keys of a GGUF file.

#include <algorithm>
#include <array>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "engine/files/gguf.h"
#include "engine/text/vocabulary.h"
#include "engine/text/word_pattern.h"

namespace vkserve {
namespace {

// As in the models' own tokenizer.json files.
constexpr std::string_view kDigitPattern = R"(\p{N})";
constexpr std::string_view kLlama3Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen2Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen35Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kGpt4oPattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kTekkenPattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

/// GGUF stores only a name for all of this.
struct NamedPreTokenizer {
    std::vector<std::string_view> names;
    std::vector<std::string_view> patterns;
    bool nfc = false;
    bool ignore_merges = false;
    bool add_bos = false;  // unless the file says
};

NamedPreTokenizer find_pre_tokenizer(const Gguf& file) {
    const std::array<NamedPreTokenizer, 8> known{{
        {.names = {"gpt-2", "phi-2"}, .patterns = {kGpt2Pattern}},
        {.names = {"smollm", "starcoder", "refact"}, .patterns = {kDigitPattern, kGpt2Pattern}},
        {.names = {"llama-bpe", "llama3", "llama-v3"},
         .patterns = {kLlama3Pattern},
         .ignore_merges = true,
         .add_bos = true},
        {.names = {"dbrx", "smaug-bpe"}, .patterns = {kLlama3Pattern}},
        {.names = {"qwen2", "deepseek-r1-qwen"}, .patterns = {kQwen2Pattern}, .nfc = true},
        {.names = {"qwen35"}, .patterns = {kQwen35Pattern}, .nfc = true},
        {.names = {"gpt-4o"}, .patterns = {kGpt4oPattern}},
        {.names = {"tekken"}, .patterns = {kTekkenPattern}, .ignore_merges = true, .add_bos = true},
    }};
    const auto wanted = file.find<std::string_view>("tokenizer.ggml.pre");
    if (!wanted) {
        fail("{}: it names no pre-tokenizer (tokenizer.ggml.pre); convert the model again with a newer converter",
             file.name());
    }
    std::string supported;
    for (const NamedPreTokenizer& candidate : known) {
        for (const std::string_view name : candidate.names) {
            if (name == *wanted) return candidate;
            supported += fmt::format(" {}", name);
        }
    }
    fail("{}: the pre-tokenizer \"{}\" is not supported; these are:{}", file.name(), printable(*wanted), supported);
}

template <typename T>
std::vector<T> get_for_each_token(const Gguf& file, std::string_view key, size_t token_count) {
    auto values = file.get<std::vector<T>>(key);
    if (values.size() != token_count) {
        fail("{}: {} has {} values for {} tokens", file.name(), key, values.size(), token_count);
    }
    return values;
}

std::vector<Piece> read_pieces(const Gguf& file) {
    const auto texts = file.get<std::vector<std::string_view>>("tokenizer.ggml.tokens");
    if (texts.size() > kMaxPieces)
        fail("{}: it has {} tokens, and the limit is {}", file.name(), texts.size(), kMaxPieces);
    std::vector<Piece> pieces(texts.size());
    for (size_t id = 0; id < pieces.size(); ++id) pieces[id].text = texts[id];

    constexpr std::string_view kTypesKey = "tokenizer.ggml.token_type";
    if (!file.has(kTypesKey)) return pieces;
    const auto types = get_for_each_token<int32_t>(file, kTypesKey, pieces.size());
    for (size_t id = 0; id < pieces.size(); ++id) {
        if (types[id] < static_cast<int32_t>(TokenType::kNormal) ||
            types[id] > static_cast<int32_t>(TokenType::kByte)) {
            fail("{}: token {} has the unknown type {}", file.name(), id, types[id]);
        }
        pieces[id].type = static_cast<TokenType>(types[id]);
    }
    return pieces;
}

void read_merges(const Gguf& file, Vocabulary& vocabulary) {
    for (const std::string_view merge : file.get<std::vector<std::string_view>>("tokenizer.ggml.merges")) {
        add_merge(vocabulary, merge);
    }
}

/// What the file says overrides the defaults that are in `vocabulary`.
void read_ends(const Gguf& file, Vocabulary& vocabulary) {
    if (const auto bos = file.find<Token>("tokenizer.ggml.bos_token_id")) vocabulary.bos = bos;
    if (const auto eos = file.find<Token>("tokenizer.ggml.eos_token_id")) vocabulary.eos = eos;
    for (const std::string_view key : {"tokenizer.ggml.eot_token_id", "tokenizer.ggml.eom_token_id"}) {
        if (const auto token = file.find<Token>(key)) vocabulary.end_of_turn.push_back(*token);
    }
    vocabulary.add_bos = file.find<bool>("tokenizer.ggml.add_bos_token").value_or(vocabulary.add_bos && vocabulary.bos);
    vocabulary.add_eos = file.find<bool>("tokenizer.ggml.add_eos_token").value_or(false);
}

void read_byte_level_bpe(const Gguf& file, Vocabulary& vocabulary) {
    const NamedPreTokenizer named = find_pre_tokenizer(file);
    vocabulary.kind = TokenizerKind::kByteLevelBpe;
    vocabulary.pre_tokenizer = {{named.patterns.begin(), named.patterns.end()}, named.nfc, named.ignore_merges};
    vocabulary.add_bos = named.add_bos;
    read_merges(file, vocabulary);
    read_ends(file, vocabulary);
}

/// Phi-3's template puts a line break after each role's marker, which the model never saw: the markers swallow it.
/// GGUF has no place for that.
void strip_after_phi3_markers(Vocabulary& vocabulary) {
    for (Piece& piece : vocabulary.pieces) {
        const bool is_marker = piece.text.starts_with("<|") && piece.text != "<|endoftext|>";
        piece.strips_right = is_marker || piece.text == "</s>";
    }
}

void read_sentence_piece(const Gguf& file, Vocabulary& vocabulary) {
    const auto scores = get_for_each_token<float>(file, "tokenizer.ggml.scores", vocabulary.pieces.size());
    for (size_t id = 0; id < scores.size(); ++id) vocabulary.pieces[id].score = scores[id];
    vocabulary.kind = TokenizerKind::kSentencePiece;
    const std::optional<std::string_view> family = file.find<std::string_view>("general.architecture");
    const bool prefix = file.find<bool>("tokenizer.ggml.add_space_prefix").value_or(family != "gemma3");
    vocabulary.space_prefix = prefix ? SpacePrefix::kEveryRun : SpacePrefix::kNever;
    if (family == "phi3") strip_after_phi3_markers(vocabulary);
    // SentencePiece's own defaults, which old files rely on.
    vocabulary.bos = 1;
    vocabulary.eos = 2;
    vocabulary.add_bos = true;
    read_ends(file, vocabulary);
}

/// SentencePiece's pieces with a list of merges; the scores are all the same.
void read_gemma4(const Gguf& file, Vocabulary& vocabulary) {
    vocabulary.kind = TokenizerKind::kSentencePiece;
    read_merges(file, vocabulary);
    read_ends(file, vocabulary);
    vocabulary.add_bos = vocabulary.bos.has_value();  // the model needs it, though the first files say otherwise
}

/// BERT's spelling goes before `last_key`, as converters copy BOS and EOS from configurations that never used them.
Token find_bert_token(const Gguf& file, const Vocabulary& vocabulary, std::string_view key, std::string_view spelling,
                      std::string_view last_key) {
    std::optional<Token> token = file.find<Token>(key);
    if (!token) token = find_spelling(vocabulary, spelling);
    if (!token) token = file.find<Token>(last_key);
    if (!token) fail("{}: it has no token {}, and no {} that names another", file.name(), spelling, key);
    return *token;
}

void read_word_piece(const Gguf& file, Vocabulary& vocabulary) {
    constexpr std::string_view kUnknownKey = "tokenizer.ggml.unknown_token_id";
    // Most files do not say whether the model is cased, but the pieces show it.
    const bool lowercases =
        file.find<bool>("tokenizer.ggml.normalizer.lowercase").value_or(!find_spelling(vocabulary, "\u2581A"));
    vocabulary.kind = TokenizerKind::kWordPiece;
    vocabulary.word_piece = {
        .cleans = true,
        .isolates_ideographs = true,
        .strips_accents = file.find<bool>("tokenizer.ggml.normalizer.strip_accents").value_or(lowercases),
        .lowercases = lowercases,
        .mark = "\u2581",
        .mark_starts_word = true,
        .unknown = find_bert_token(file, vocabulary, kUnknownKey, "[UNK]", kUnknownKey)};
    vocabulary.bos =
        find_bert_token(file, vocabulary, "tokenizer.ggml.cls_token_id", "[CLS]", "tokenizer.ggml.bos_token_id");
    // The key is misspelled in the format itself.
    vocabulary.eos =
        find_bert_token(file, vocabulary, "tokenizer.ggml.seperator_token_id", "[SEP]", "tokenizer.ggml.eos_token_id");
    vocabulary.add_bos = vocabulary.add_eos = true;
}

struct TokenizerModel {
    std::string_view name;
    void (*read)(const Gguf&, Vocabulary&);
};

constexpr std::array<TokenizerModel, 4> kTokenizerModels{{{"gpt2", read_byte_level_bpe},
                                                          {"llama", read_sentence_piece},
                                                          {"gemma4", read_gemma4},
                                                          {"bert", read_word_piece}}};

std::vector<Token> read_suppressed(const Gguf& file, size_t pieces) {
    constexpr std::string_view kKey = "tokenizer.ggml.suppress_tokens";
    constexpr size_t kMostSuppressed = 1024;
    std::vector<Token> tokens = file.find<std::vector<Token>>(kKey).value_or(std::vector<Token>());
    const auto is_known = [&](Token token) { return token >= 0 && std::cmp_less(token, pieces); };
    if (tokens.size() > kMostSuppressed || !std::ranges::all_of(tokens, is_known)) {
        fail("{}: {} must list at most {} tokens of the vocabulary", file.name(), kKey, kMostSuppressed);
    }
    return tokens;
}

}  // namespace

Vocabulary read_gguf_vocabulary(const Gguf& file) {
    const auto name = file.get<std::string_view>("tokenizer.ggml.model");
    const auto* model = std::ranges::find(kTokenizerModels, name, &TokenizerModel::name);
    if (model == kTokenizerModels.end()) {
        fail(
            "{}: the tokenizer \"{}\" is not supported; these are: gpt2 (byte-level BPE), llama and gemma4 "
            "(SentencePiece), and bert (WordPiece)",
            file.name(), printable(name));
    }
    Vocabulary vocabulary{.source = file.name(), .pieces = read_pieces(file)};
    model->read(file, vocabulary);
    vocabulary.suppressed = read_suppressed(file, vocabulary.pieces.size());
    vocabulary.chat_template = file.find<std::string_view>("tokenizer.chat_template").value_or("");
    return vocabulary;
}

}  // namespace vkserve
