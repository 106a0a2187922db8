// SentencePiece BPE with byte fallback, as in Llama 2: the characters of a whole run are merged, and one that ends up
// in no piece is spelled in bytes.

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <functional>
#include <optional>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "engine/text/run_encoder.h"

namespace vkserve {
namespace {

constexpr char32_t kSpaceMark = U'\u2581';
constexpr std::string_view kSpaceMarkText = "\u2581";

/// A character that is no piece may still be a part of one, so it takes part in merging under a negative id.
Token stand_in(char32_t code) { return ~static_cast<Token>(code); }
char32_t character_of(Token stand_in) { return static_cast<char32_t>(~stand_in); }

std::optional<Token> find_symbol(const PieceIndex& index, std::string_view text) {
    if (const auto found = index.find(text); found != index.end()) return found->second;
    const auto [code, size] = first_character(text);
    return size == text.size() ? std::optional(stand_in(code)) : std::nullopt;
}

/// Any two symbols that spell a piece merge, and the piece's score gives the rank.
std::vector<MergeRule> scored_merges(const Vocabulary& vocabulary, const PieceIndex& index) {
    std::vector<float> scores;
    for (const Piece& piece : vocabulary.pieces) {
        if (std::isnan(piece.score)) fail("the score of the token \"{}\" is not a number", printable(piece.text));
        scores.push_back(piece.score);
    }
    std::ranges::sort(scores, std::greater{});

    std::vector<MergeRule> rules;
    for (const auto& [text, token] : index) {
        const float score = vocabulary.pieces[static_cast<size_t>(token)].score;
        const auto rank =
            static_cast<uint32_t>(std::ranges::lower_bound(scores, score, std::greater{}) - scores.begin());
        for (size_t cut = 1; cut < text.size(); ++cut) {
            const std::optional<Token> left = find_symbol(index, text.substr(0, cut));
            const std::optional<Token> right = left ? find_symbol(index, text.substr(cut)) : std::nullopt;
            if (left && right) rules.push_back({*left, *right, token, rank});
        }
    }
    return rules;
}

/// The byte that a piece such as <0x0A> stands for.
unsigned char byte_of(const Piece& piece) {
    const std::string& text = piece.text;
    unsigned char byte = 0;
    if (text.size() != 6 || !text.starts_with("<0x") || std::from_chars(&text[3], &text[5], byte, 16).ptr != &text[5]) {
        fail("the byte token \"{}\" is not of the form <0x0A>", printable(text));
    }
    return byte;
}

class SentencePiece final : public RunEncoder {
public:
    SentencePiece(const Vocabulary& vocabulary, const PieceIndex& index)
        : space_prefix_(vocabulary.space_prefix),
          merges_(vocabulary.merges.empty() ? scored_merges(vocabulary, index) : listed_merges(vocabulary, index)) {
        for (const auto& [text, token] : index) {
            const auto [code, size] = first_character(text);
            if (size > 0 && size == text.size()) characters_.emplace(code, token);
        }
        find_byte_tokens(vocabulary);
    }

    void encode(std::string_view run, bool starts_text, std::vector<Token>& tokens) const override {
        std::vector<Token> symbols;
        if (wants_space_before(run, starts_text)) symbols.push_back(symbol(kSpaceMark));
        while (!run.empty()) {
            const auto [code, size] = first_character(run);
            symbols.push_back(symbol(code == ' ' ? kSpaceMark : code));
            run.remove_prefix(size);
        }
        Merger(merges_).merge(symbols, 0);

        for (const Token merged : symbols) {
            if (merged >= 0) {
                tokens.push_back(merged);
                continue;
            }
            std::string bytes;
            append_utf8(bytes, character_of(merged));
            for (const char byte : bytes) tokens.push_back(byte_tokens_[static_cast<unsigned char>(byte)]);
        }
    }

    [[nodiscard]] std::string decode(const Piece& piece) const override {
        if (piece.type == TokenType::kByte) return {static_cast<char>(byte_of(piece))};
        std::string bytes = piece.text;
        for (size_t at = bytes.find(kSpaceMarkText); at != std::string::npos; at = bytes.find(kSpaceMarkText, at)) {
            bytes.replace(at, kSpaceMarkText.size(), " ");
        }
        return bytes;
    }

private:
    void find_byte_tokens(const Vocabulary& vocabulary) {
        byte_tokens_.fill(-1);
        for (size_t id = 0; id < vocabulary.pieces.size(); ++id) {
            const Piece& piece = vocabulary.pieces[id];
            if (piece.type == TokenType::kByte) byte_tokens_[byte_of(piece)] = static_cast<Token>(id);
        }
        for (char32_t byte = 0; byte < byte_tokens_.size(); ++byte) {
            const bool is_piece = byte < 0x80 && characters_.contains(byte);
            if (byte_tokens_[byte] < 0 && !is_piece) {
                fail("there is no token <0x{:02X}>, and SentencePiece without byte fallback is not supported",
                     uint32_t{byte});
            }
        }
    }

    [[nodiscard]] bool wants_space_before(std::string_view run, bool starts_text) const {
        const bool missing = !run.starts_with(' ') && !run.starts_with(kSpaceMarkText);
        return space_prefix_ == SpacePrefix::kEveryRun ||
               (space_prefix_ == SpacePrefix::kEveryRunIfMissing && missing) ||
               (space_prefix_ == SpacePrefix::kStartIfMissing && missing && starts_text);
    }

    [[nodiscard]] Token symbol(char32_t code) const {
        const auto found = characters_.find(code);
        return found == characters_.end() ? stand_in(code) : found->second;
    }

    SpacePrefix space_prefix_;
    MergeTable merges_;
    std::unordered_map<char32_t, Token> characters_;  // the pieces of one character
    std::array<Token, 256> byte_tokens_{};
};

}  // namespace

std::unique_ptr<RunEncoder> make_sentence_piece(const Vocabulary& vocabulary) {
    PieceIndex index;
    index_pieces(vocabulary, TokenType::kNormal, index);
    index_pieces(vocabulary, TokenType::kUserDefined, index);  // one with space marks is reached only by merging
    return std::make_unique<SentencePiece>(vocabulary, index);
}

}  // namespace vkserve
