#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/base/token.h"

namespace vkserve {

class Gguf;

inline constexpr size_t kMaxPieces = size_t{1} << 21;

/// The values are GGUF's.
enum class TokenType : uint8_t {
    kNormal = 1,
    kUnknown = 2,      // stands for text that the vocabulary cannot spell; otherwise like a control token
    kControl = 3,      // such as <|im_end|>: a request's own text never becomes one
    kUserDefined = 4,  // such as <think>: matched whole, wherever it is spelled
    kUnused = 5,       // padding, which has no text
    kByte = 6,         // SentencePiece's <0x0A>
};

struct Piece {
    std::string text;  // as the file spells it, where a normal piece has U+0120 or U+2581 for a space
    TokenType type = TokenType::kNormal;
    float score = 0;            // SentencePiece merges into the highest score first
    bool strips_left = false;   // a control or user-defined token that swallows the white space before it
    bool strips_right = false;  // and after it

    [[nodiscard]] bool is_control() const { return type == TokenType::kControl || type == TokenType::kUnknown; }
};

enum class TokenizerKind : uint8_t { kByteLevelBpe, kSentencePiece, kWordPiece };

/// How byte-level BPE cuts text into the words that it merges within.
struct PreTokenizer {
    /// Regular expressions. Each in turn cuts every word so far, before and after each match.
    std::vector<std::string> patterns;
    bool nfc = false;            // compose the text first
    bool ignore_merges = false;  // a word that is a piece is taken whole
};

/// Where SentencePiece puts a space that the text does not have.
enum class SpacePrefix : uint8_t {
    kNever,
    kEveryRun,           // before each run of text between special tokens
    kEveryRunIfMissing,  // the same, unless the run begins with a space
    kStartIfMissing,     // the same, at the very start of the text only
};

/// How WordPiece prepares text, and how its pieces are spelled.
struct WordPieceRules {
    bool cleans = false;               // drops invisible characters and U+FFFD
    bool isolates_ideographs = false;  // each is a word
    bool strips_accents = false;
    bool lowercases = false;
    std::string mark = "##";        // before each piece that continues a word
    bool mark_starts_word = false;  // or else, as in GGUF, before each of the others
    size_t max_word_characters = 100;
    Token unknown = 0;  // for a word that is longer, or that the pieces do not cover
};

/// Everything that a model's files say about its text. A Tokenizer checks it.
struct Vocabulary {
    std::string source;  // the file, for messages
    TokenizerKind kind = TokenizerKind::kByteLevelBpe;
    std::vector<Piece> pieces;
    std::vector<std::pair<std::string, std::string>> merges;  // in order; SentencePiece may have scores instead
    PreTokenizer pre_tokenizer;
    SpacePrefix space_prefix = SpacePrefix::kNever;
    WordPieceRules word_piece;

    std::optional<Token> bos;        // CLS in WordPiece
    std::optional<Token> eos;        // and SEP
    std::vector<Token> end_of_turn;  // further tokens that the files declare to end generation
    bool add_bos = false;            // only with `bos`
    bool add_eos = false;            // only with `eos`

    std::string chat_template;      // Jinja; empty if the model has none
    std::vector<Token> suppressed;  // never to be generated
};

/// Appends a merge as files spell it: two pieces with a space between.
void add_merge(Vocabulary& vocabulary, std::string_view merge);

/// The first piece with this text. It looks at every piece.
std::optional<Token> find_spelling(const Vocabulary& vocabulary, std::string_view text);

Vocabulary read_gguf_vocabulary(const Gguf& file);

/// Reads a Hugging Face folder: tokenizer.json and, where present, tokenizer_config.json, special_tokens_map.json,
/// config.json, generation_config.json and chat_template.jinja or .json. A model may have more logits than pieces.
Vocabulary read_folder_vocabulary(const std::filesystem::path& folder);

}  // namespace vkserve
