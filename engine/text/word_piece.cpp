// WordPiece, as in BERT: the text is normalised and cut at spaces and punctuation, and each word is covered from its
// start by the longest pieces that fit.

#include <algorithm>

#include "engine/base/utf8.h"
#include "engine/text/run_encoder.h"
#include "engine/text/unicode.h"

namespace vkserve {
namespace {

/// The blocks of CJK ideographs. The `tokenizers` library leaves out the first 256 of Extension E.
bool is_ideograph(char32_t code) {
    const auto within = [code](char32_t first, char32_t last) { return code >= first && code <= last; };
    return within(0x3400, 0x4DBF) || within(0x4E00, 0x9FFF) || within(0xF900, 0xFAFF) || within(0x20000, 0x2A6DF) ||
           within(0x2A700, 0x2B81F) || within(0x2B920, 0x2CEAF) || within(0x2F800, 0x2FA1F);
}

bool is_noise(char32_t code) {
    return code == U'\uFFFD' || (is_invisible(code) && code != '\t' && code != '\n' && code != '\r');
}

/// To BERT, ASCII's symbols are punctuation too.
bool is_word_by_itself(char32_t code) {
    constexpr std::u32string_view kAsciiSymbols = U"$+<=>^`|~";
    return is_punctuation(code) || kAsciiSymbols.find(code) != std::u32string_view::npos;
}

class WordPiece final : public RunEncoder {
public:
    WordPiece(const Vocabulary& vocabulary, const PieceIndex& index) : rules_(vocabulary.word_piece) {
        for (const auto& [spelling, token] : index) {
            const auto [text, starts_word] = without_mark(spelling);
            (starts_word ? starts_ : continuations_).emplace(text, token);
            longest_piece_ = std::max(longest_piece_, text.size());
        }
    }

    void encode(std::string_view run, bool /*starts_text*/, std::vector<Token>& tokens) const override {
        const std::string text = normalise(run);
        for (std::string_view rest = without_leading_space(text); !rest.empty(); rest = without_leading_space(rest)) {
            const auto [word, characters] = first_word(rest);
            rest.remove_prefix(word.size());
            const size_t begin = tokens.size();
            if (characters > rules_.max_word_characters || !cover(word, tokens)) {
                tokens.resize(begin);
                tokens.push_back(rules_.unknown);
            }
        }
    }

    [[nodiscard]] std::string decode(const Piece& piece) const override {
        const auto [text, starts_word] = without_mark(piece.text);
        return std::string(starts_word ? " " : "").append(text);
    }

private:
    struct Unmarked {
        std::string_view text;
        bool starts_word;
    };

    struct Word {
        std::string_view text;
        size_t characters;
    };

    [[nodiscard]] Unmarked without_mark(std::string_view spelling) const {
        const bool marked = spelling.size() > rules_.mark.size() && spelling.starts_with(rules_.mark);
        return {spelling.substr(marked ? rules_.mark.size() : 0), marked == rules_.mark_starts_word};
    }

    [[nodiscard]] std::string normalise(std::string_view run) const {
        std::string text;
        while (!run.empty()) {
            const auto [code, size] = first_character(run);
            const bool apart = rules_.isolates_ideographs && is_ideograph(code);
            if (apart) text += ' ';
            if (!rules_.cleans || !is_noise(code)) text += run.substr(0, size);
            if (apart) text += ' ';
            run.remove_prefix(size);
        }
        if (rules_.strips_accents) text = without_accents(text);
        return rules_.lowercases ? to_lowercase(text) : text;
    }

    /// `text` does not start with a space.
    static Word first_word(std::string_view text) {
        size_t end = 0;
        size_t characters = 0;
        while (end < text.size()) {
            const auto [code, size] = first_character(text.substr(end));
            const bool alone = is_word_by_itself(code);
            if (alone && end == 0) return {text.substr(0, size), 1};
            if (alone || is_space(code)) break;
            end += size;
            ++characters;
        }
        return {text.substr(0, end), characters};
    }

    /// Appends the word's pieces, as far as there are any, and tells whether they reach its end.
    bool cover(std::string_view word, std::vector<Token>& tokens) const {
        for (const PieceIndex* pieces = &starts_; !word.empty(); pieces = &continuations_) {
            std::string_view front = word.substr(0, longest_piece_);
            while (!front.empty() && !pieces->contains(front)) front.remove_suffix(1);
            if (front.empty()) return false;
            tokens.push_back(pieces->at(front));
            word.remove_prefix(front.size());
        }
        return true;
    }

    WordPieceRules rules_;
    PieceIndex starts_;  // both without their marks
    PieceIndex continuations_;
    size_t longest_piece_ = 0;
};

}  // namespace

std::unique_ptr<RunEncoder> make_word_piece(const Vocabulary& vocabulary) {
    PieceIndex index;
    index_pieces(vocabulary, TokenType::kNormal, index);
    index_pieces(vocabulary, TokenType::kUserDefined, index);  // one with a mark is reached only within words
    return std::make_unique<WordPiece>(vocabulary, index);
}

}  // namespace vkserve
