#pragma once

// Parsers and grammars see a model's output as *symbols*: its text, in which each control token that means something
// stands as one byte that UTF-8 never uses. So a marker is a string, whatever the vocabulary makes of it.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/grammar/builder.h"
#include "engine/text/tokenizer.h"

namespace vkserve::chat {

/// The ways to write a piece of syntax, in symbols. White space in them may be left out, and `*` stands for up to
/// kMaxIdBytes letters and digits.
using Phrase = std::vector<std::string>;

inline constexpr size_t kMaxIdBytes = 9;
inline constexpr std::string_view kWhiteSpace = " \t\r\n";
inline constexpr unsigned char kFirstControlSymbol = 0xF5;

inline bool is_control_symbol(char symbol) { return static_cast<unsigned char>(symbol) >= kFirstControlSymbol; }

class Markers {
public:
    /// The tokenizer must outlive this. Without one, every marker is plain text.
    Markers() = default;
    explicit Markers(const Tokenizer& tokenizer) : tokenizer_(&tokenizer) {}

    /// The symbols for a marker: one byte if it is a control token, and otherwise its spelling.
    std::string add(std::string_view spelling);

    /// Nothing unless that control token has been added.
    [[nodiscard]] std::optional<char> symbol_of(std::string_view spelling) const;

    [[nodiscard]] std::string spell(std::string_view symbols) const;

    /// These symbols and no others. A token that ends generation is left out, since the grammar's end stands for it.
    grammar::Node exactly(grammar::Builder& builder, std::string_view symbols) const;

    grammar::Node phrase(grammar::Builder& builder, const Phrase& ways) const;

private:
    [[nodiscard]] Token token_of(char symbol) const;

    const Tokenizer* tokenizer_ = nullptr;
    std::vector<Token> controls_;  // from kFirstControlSymbol on
};

/// Those of the markers that text can spell.
std::vector<std::string> plain_markers(std::vector<std::string> markers);

}  // namespace vkserve::chat
