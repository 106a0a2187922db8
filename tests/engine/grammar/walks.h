#pragma once

// For the tests, the driver and the fuzzers of grammars.

#include <fmt/format.h>

#include <bit>
#include <optional>
#include <random>
#include <string>

#include "engine/base/constraint.h"
#include "engine/text/tokenizer.h"

namespace vkserve::grammar {

inline constexpr Token kEnd = 0;
inline constexpr Token kControl = 1;  // spelled <|mark|>
inline constexpr Token kPadding = 2;

/// Every byte, and tokens of each sort that the masks treat apart, many of which span two parts of a value.
inline Vocabulary small_vocabulary() {
    Vocabulary vocabulary{.source = "small", .kind = TokenizerKind::kSentencePiece, .eos = kEnd};
    vocabulary.pieces = {{"</s>", TokenType::kControl},
                         {"<|mark|>", TokenType::kControl},
                         {"[PAD]", TokenType::kUnused},
                         {"<call>\n{", TokenType::kUserDefined}};
    for (int byte = 0; byte < 256; ++byte)
        vocabulary.pieces.push_back({fmt::format("<0x{:02X}>", byte), TokenType::kByte});
    for (const char* text : {"a",
                             "b",
                             "aa",
                             "ab",
                             "ba",
                             "abc",
                             "aaaa",
                             "abab",
                             "cab",
                             "Ab",
                             "aB",
                             "\u2581",
                             "\u2581a",
                             "\u2581ab",
                             "\u2581\u2581",
                             "a1",
                             "00",
                             "12",
                             "99",
                             "-1",
                             ".5",
                             "a.",
                             "@a",
                             "\",",
                             "\":",
                             "\"}",
                             "{\"",
                             "[\"",
                             "\"]",
                             "a\"",
                             "\\n",
                             "\\u",
                             "\\\"",
                             "},",
                             "]}",
                             "true",
                             "null",
                             "\u00E9",
                             "a\u00E9",
                             "\u00E9\u00E9b",
                             "\u65E5\u672C",
                             "\u2028",
                             "\U0001F600",
                             "aaaaaaaaaaaaaaaaaa"}) {
        vocabulary.pieces.push_back({text});
    }
    return vocabulary;
}

inline bool allows(const TokenMask& mask, Token token) { return ((*mask)[token / 32] >> (token % 32) & 1) != 0; }

inline std::vector<Token> allowed_tokens(const TokenMask& mask) {
    std::vector<Token> tokens;
    const uint32_t* words = mask->data();
    for (size_t i = 0, size = mask->size(); i < size; ++i) {
        for (uint32_t word = words[i]; word != 0; word &= word - 1) tokens.push_back(i * 32 + std::countr_zero(word));
    }
    return tokens;
}

/// Whether the masks allow each token in turn, and then an end.
inline bool takes(Constraint& constraint, const Tokenizer& tokenizer, const std::vector<Token>& tokens) {
    for (const Token token : tokens) {
        if (!allows(constraint.allowed(), token)) return false;
        constraint.accept(token);
    }
    return allows(constraint.allowed(), tokenizer.end_tokens().front());
}

/// Draws tokens under the masks until one ends the text, or gives up after `most`. It leans towards closing what is
/// open.
inline std::optional<std::string> random_text(Constraint& constraint, const Tokenizer& tokenizer, std::mt19937& random,
                                              size_t most) {
    const std::vector<Token> closers{tokenizer.end_tokens().front(), tokenizer.encode("\n\"").back(),
                                     tokenizer.encode("\n]").back(), tokenizer.encode("\n}").back()};
    std::string text;
    for (size_t step = 0; step < most; ++step) {
        const TokenMask mask = constraint.allowed();
        Token token = closers[random() % closers.size()];
        if (!allows(mask, token) || (step < 60 && random() % 2 == 0)) {
            const std::vector<Token> tokens = allowed_tokens(mask);
            token = tokens[random() % tokens.size()];
        }
        constraint.accept(token);
        if (tokenizer.ends_generation(token)) return text;
        text += tokenizer.bytes(token);
    }
    return {};
}

}  // namespace vkserve::grammar
