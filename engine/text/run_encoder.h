#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "engine/base/token.h"
#include "engine/text/merger.h"
#include "engine/text/vocabulary.h"

namespace vkserve {

/// What differs between the kinds of tokenizer: how a run of text between special tokens is encoded, and how a
/// piece spells its bytes.
class RunEncoder {
public:
    virtual ~RunEncoder() = default;

    /// Appends the tokens of `run`, which is valid UTF-8 and not empty. None is a control token, but for
    /// WordPiece's unknown token.
    virtual void encode(std::string_view run, bool starts_text, std::vector<Token>& tokens) const = 0;

    /// The bytes that a normal, user-defined or byte piece stands for.
    [[nodiscard]] virtual std::string decode(const Piece& piece) const = 0;
};

std::unique_ptr<RunEncoder> make_byte_level_bpe(const Vocabulary& vocabulary);
std::unique_ptr<RunEncoder> make_sentence_piece(const Vocabulary& vocabulary);
/// It refers to the vocabulary's pieces, which must outlive it.
std::unique_ptr<RunEncoder> make_word_piece(const Vocabulary& vocabulary);

/// Pieces by their spelling, which points into a vocabulary.
using PieceIndex = std::unordered_map<std::string_view, Token>;

/// Adds the pieces of one type. Of equal spellings the first stays.
void index_pieces(const Vocabulary& vocabulary, TokenType type, PieceIndex& index);

/// The vocabulary's merges among the pieces in `index`. The others could never give a token that text may become.
std::vector<MergeRule> listed_merges(const Vocabulary& vocabulary, const PieceIndex& index);

}  // namespace vkserve
